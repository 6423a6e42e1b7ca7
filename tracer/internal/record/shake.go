package record

import (
	"sync/atomic"
	"time"
)

const (
	// shakeStep is the hold after an unmapping and before _exit.
	shakeStep = 10 * time.Millisecond
	// shakeBudget is shared by the holds after exit handlers, of which none exceeds maxHandlerHold.
	shakeBudget    = 500 * time.Millisecond
	maxHandlerHold = 50 * time.Millisecond
)

// shaker widens the windows in which another thread can meet what teardown has
// destroyed. A nil shaker holds nothing.
type shaker struct {
	budget time.Duration
	held   *atomic.Int64
}

func (s *shaker) step(p *process) time.Duration {
	if s == nil || len(p.threads) < 2 {
		return 0
	}
	s.held.Add(int64(shakeStep))
	return shakeStep
}

// afterHandler shares out what is left of the budget, so that the last of many handlers still gets a hold.
func (s *shaker) afterHandler(p *process) time.Duration {
	if s == nil || len(p.threads) < 2 {
		return 0
	}
	hold := min(s.budget/time.Duration(p.pending+1), maxHandlerHold)
	s.budget -= hold
	s.held.Add(int64(hold))
	return hold
}
