// Package future does work in the background before its result is needed.
package future

import "sync"

// Start runs f on a goroutine of its own. The function returned waits for the
// result, and panics if f did, so that the caller can recover as if it had called f.
func Start[T any](f func() T) func() T {
	result := sync.OnceValue(f)
	go func() {
		defer func() { _ = recover() }()
		result()
	}()
	return result
}

// Try is Start for work that can fail.
func Try[T any](f func() (T, error)) func() (T, error) {
	result := sync.OnceValues(f)
	Start(func() error { _, err := result(); return err })
	return result
}
