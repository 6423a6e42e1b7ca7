//go:build linux && cgo

package sched

import (
	"context"
	"sync"
	"sync/atomic"
)

// A Task is one submitted call. Whoever takes it out of its queue finishes it:
// a worker, a worker that waits for it, or its context's cancellation.
type Task struct {
	pool    *Pool
	ctx     context.Context
	fn      func() error
	unwatch func() bool // nil when the context cannot be cancelled

	queue      *queue
	prev, next *Task // guarded by queue.mu, as is linked
	linked     bool

	err      error
	finished atomic.Bool // cheaper to poll than done
	done     chan struct{}
}

// A queue is a list of tasks, oldest first.
type queue struct {
	mu         sync.Mutex
	head, tail *Task
}

func (q *queue) push(t *Task) {
	q.mu.Lock()
	defer q.mu.Unlock()
	t.queue, t.prev, t.linked = q, q.tail, true
	if q.tail != nil {
		q.tail.next = t
	} else {
		q.head = t
	}
	q.tail = t
	if t.ctx.Done() != nil {
		t.unwatch = context.AfterFunc(t.ctx, func() {
			if q.remove(t) {
				t.finish(t.ctx.Err())
			}
		})
	}
	t.pool.queued.Add(1)
}

func (q *queue) pop() *Task {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := q.head
	if t != nil {
		q.unlink(t)
	}
	return t
}

// remove takes t out and reports whether it was still there.
func (q *queue) remove(t *Task) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !t.linked {
		return false
	}
	q.unlink(t)
	return true
}

func (q *queue) unlink(t *Task) {
	if t.prev != nil {
		t.prev.next = t.next
	} else {
		q.head = t.next
	}
	if t.next != nil {
		t.next.prev = t.prev
	} else {
		q.tail = t.prev
	}
	t.prev, t.next, t.linked = nil, nil, false
	t.pool.queued.Add(-1)
}

// Submit queues fn as the task t, which must be zero. If the work is refused,
// t is finished with the error that Submit returns.
func (p *Pool) Submit(ctx context.Context, t *Task, fn func() error) error {
	t.done = make(chan struct{})
	w := p.self()
	if err := p.admit(ctx, w); err != nil {
		t.complete(err)
		return err
	}
	if w == nil {
		w = p.workers[p.turn.Add(1)%uint32(len(p.workers))]
	}
	t.pool, t.ctx, t.fn = p, ctx, fn
	w.queue.push(t)
	p.wake(1)
	return nil
}

// admit counts a new task. A closing pool still takes them from its own
// workers, so that the tasks being drained can finish what they began.
func (p *Pool) admit(ctx context.Context, from *worker) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for {
		n := p.pending.Load()
		if n&closing != 0 && from == nil {
			return ErrClosed
		}
		if p.pending.CompareAndSwap(n, n+1) {
			return nil
		}
	}
}

func (t *Task) run() {
	if t.unwatch != nil {
		t.unwatch()
	}
	err := t.ctx.Err()
	if err == nil {
		err = protect(t.fn)
	}
	t.finish(err)
}

func (t *Task) finish(err error) {
	t.fn = nil
	t.complete(err)
	if p := t.pool; p.pending.Add(-1) == closing {
		p.wake(len(p.workers))
	}
}

func (t *Task) complete(err error) {
	t.err = err
	t.finished.Store(true)
	close(t.done)
}

// Done returns a channel that is closed when the task has finished.
func (t *Task) Done() <-chan struct{} { return t.done }

// Wait returns the task's error once it has finished.
//
// A worker runs the awaited task itself if nobody has begun it, so workers only
// ever block on tasks that are running. It runs no other task meanwhile: that
// one might wait for the task suspended beneath it on the same stack.
func (t *Task) Wait() error {
	switch {
	case t.finished.Load():
	case t.pool.self() != nil && t.queue.remove(t):
		t.run()
	case !spinUntil(t.pool.spin/waiterShare, t.finished.Load):
		<-t.done
	}
	return t.err
}

// waiterShare is how much shorter than a worker a task's waiter spins. There
// may be any number of waiters, each holding a processor that a worker needs.
const waiterShare = 10
