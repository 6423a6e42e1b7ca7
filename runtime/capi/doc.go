// Package capi packages and tests the runtime's C library: build it with "make lib".
// Nothing here is for Go programs.
package capi
