//go:build linux && cgo

package sched

// relax tells the processor that this is a spin loop, which frees the core's
// resources for its other hardware thread.
func relax()
