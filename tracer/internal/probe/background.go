package probe

import "sync"

// InBackground runs a search on a goroutine of its own. The function returned waits for the result.
// It panics if the search did, so that the caller can recover as if it had made the search itself.
func InBackground[T any](search func() T) func() T {
	result := sync.OnceValue(search)
	go func() {
		defer func() { _ = recover() }()
		result()
	}()
	return result
}
