// Package libcname tells the functions of libc and the C++ runtime by their names, for
// a statically linked program, in which no module sets them apart from the program's own.
package libcname

import "regexp"

var (
	// C keeps the names that start with an underscore for the implementation. The others are those that a
	// stack is likely to hold.
	reserved = regexp.MustCompile(`^(_[a-z_]|_IO_|_Unwind_|(pthread|sem|futex)_|(abort|raise|gsignal|exit|quick_exit|atexit|on_exit|c?free|malloc|calloc|realloc|` +
		`munmap|munmap_chunk|malloc_printerr|start_thread|clone3?|call_fini|u?sleep|nanosleep|clock_nanosleep|sched_yield|syscall|read|write|close|poll|pause|` +
		`v?f?printf|f?puts|fflush|fwrite|fclose|execute_native_thread_routine|_ZSt9terminatev|_ZN10__cxxabiv1.*|_ZN9__gnu_cxx27__verbose.*)$)`)
	// sanitizer are the other names in a sanitizer's runtime, which clang links into the program.
	sanitizer = regexp.MustCompile(`^(operator (new|delete)|_Z(n[wa]|d[la])|asan_thread_start|(cxa_)?(at|on)_exit_(wrapper|callback))`)
	// compiled are the reserved names that a compiler gives to code of the program.
	compiled = regexp.MustCompile(`^(__tcf_|__cxx_global_|__static_initialization|__tls_init|__dtor_|__clang_call_terminate|_sub_[ID]_)`)
)

// Is reports whether a symbol, mangled or not, is likely to be one of libc's, the C++ runtime's or a sanitizer's.
func Is(symbol string) bool {
	return reserved.MatchString(symbol) && !compiled.MatchString(symbol) || sanitizer.MatchString(symbol)
}
