//go:build linux && cgo

package sched

import "sync"

// A WaitGroup will not do, as a teardown may begin while somebody waits.
var (
	backgroundMu   sync.Mutex
	backgroundOver = sync.NewCond(&backgroundMu)
	inBackground   int
)

// Background takes over a teardown from a worker, which cannot join itself.
func Background(teardown func()) {
	backgroundMu.Lock()
	inBackground++
	backgroundMu.Unlock()
	go func() {
		teardown()
		backgroundMu.Lock()
		inBackground--
		backgroundMu.Unlock()
		backgroundOver.Broadcast()
	}()
}

// AwaitBackground waits until no teardown is left in the background.
func AwaitBackground() {
	backgroundMu.Lock()
	defer backgroundMu.Unlock()
	for inBackground > 0 {
		backgroundOver.Wait()
	}
}
