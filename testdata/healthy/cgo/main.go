// Threads made by C call into Go, also from a key destructor, and a goroutine takes its locked thread with it.
package main

/*
#include <pthread.h>

extern void visit(void);

static pthread_key_t key;

static void leave(void *value) { visit(); }

static void *enter(void *arg) {
	pthread_setspecific(key, &key);
	visit();
	return arg;
}

static void run_threads(int n) {
	pthread_key_create(&key, leave);
	while (n--) {
		pthread_t thread;
		pthread_create(&thread, NULL, enter, NULL);
		pthread_join(thread, NULL);
	}
}
*/
import "C"

import (
	"fmt"
	"runtime"
	"sync/atomic"
)

var visits atomic.Int32

//export visit
func visit() { visits.Add(1) }

func main() {
	done := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		C.run_threads(4)
		close(done)
	}()
	<-done
	fmt.Println(visits.Load())
}
