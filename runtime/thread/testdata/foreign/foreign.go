// Package foreign calls Go from a thread that neither Go nor the runtime made.
package foreign

/*
#include <pthread.h>
extern void *foreignMain(void *);
*/
import "C"

import "unsafe"

var run func()

//export foreignMain
func foreignMain(unsafe.Pointer) unsafe.Pointer {
	run()
	return nil
}

// Run calls fn on a new pthread and joins it.
func Run(fn func()) {
	run = fn
	var t C.pthread_t
	if C.pthread_create(&t, nil, (*[0]byte)(C.foreignMain), nil) != 0 || C.pthread_join(t, nil) != 0 {
		panic("no pthread")
	}
}
