package arch

import "strings"

// NeverReturns reports a function of the C, C++ or Rust runtime after whose call compilers let no code run.
func NeverReturns(symbol string) bool {
	switch symbol {
	case "abort", "exit", "_exit", "_Exit", "quick_exit", "pthread_exit", "thrd_exit", "err", "errx",
		"longjmp", "siglongjmp", "__longjmp_chk", "__pthread_unwind_next", "__assert_fail", "__assert_perror_fail",
		"__stack_chk_fail", "__stack_chk_fail_local", "__chk_fail", "__fortify_fail", "__libc_fatal",
		"__cxa_throw", "__cxa_rethrow", "__cxa_bad_cast", "__cxa_bad_typeid", "__cxa_throw_bad_array_new_length",
		"__cxa_call_unexpected", "__cxa_call_terminate", "_Unwind_Resume", "_ZSt9terminatev":
		return true
	}
	if strings.HasPrefix(symbol, "_ZSt") {
		return strings.Contains(symbol, "__throw_") || strings.Contains(symbol, "__glibcxx_assert_fail")
	}
	return strings.HasPrefix(symbol, "_ZN4core9panicking") || strings.HasPrefix(symbol, "_ZN3std9panicking11begin_panic")
}
