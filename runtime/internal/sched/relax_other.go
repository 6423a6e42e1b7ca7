//go:build linux && cgo && !amd64

package sched

func relax() {}
