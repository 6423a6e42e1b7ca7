// Package kernels runs tests on other kernels, in QEMU.
//
// "make test-kernels" runs those of the eBPF back end on x86-64. ORTRACE_KERNELS lists kernel images or
// Debian kernel packages, separated by colons. Without it, Debian's Linux 6.1 is fetched with apt-get.
//
// "make test-arm64" runs the end-to-end tests on arm64, from the files that ORTRACE_ARM64 names. The machine
// has no compiler of its own: it asks the host, which cross-compiles. So the tests run there as they are.
package kernels
