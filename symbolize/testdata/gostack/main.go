// Command gostack stops in C code that Go code has called.
package main

/*
#define _GNU_SOURCE
#include "../stop.h"

__attribute__((noinline)) static void leaf(void) {
	report_faults();
	__asm__ volatile("ud2");
}
*/
import "C"

//go:noinline
func inner() { C.leaf() }

func main() { inner() }
