// Package kernels runs the eBPF back end's tests on other kernels, in QEMU:
//
//	go test -tags kernels -timeout 30m ./internal/kernels
//
// ORTRACE_KERNELS lists kernel images or Debian kernel packages, separated by
// colons. Without it, Debian's Linux 6.1 is fetched with apt-get.
package kernels
