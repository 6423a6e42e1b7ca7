//go:build linux && cgo

// Package pool runs tasks and parallel loops on a fixed set of real threads.
//
// Each worker is a [thread.Thread], so native libraries see stable threads with
// known names, stacks and affinities, and [thread.Key] works in tasks. Workers
// have a queue each and steal from one another. One that runs out of work
// spins briefly, which makes the next hand-over far cheaper than a channel
// send to a locked goroutine, and then sleeps.
//
// Like a thread's function, a task or a loop body must not call
// [runtime.Goexit]. The package needs Linux and cgo.
package pool

import (
	"context"
	"time"

	"github.com/ortrace/ortrace/runtime/internal/marker"
	"github.com/ortrace/ortrace/runtime/internal/sched"
	"github.com/ortrace/ortrace/runtime/thread"
)

var (
	// ErrClosed is returned for work that arrives after Close, and by a second Close.
	ErrClosed = sched.ErrClosed
	// ErrOwned is returned by Close for a pool of an Env or a session.
	ErrOwned = sched.ErrOwned
)

// Options describe a pool. The zero value is ready to use.
type Options struct {
	// Name identifies the pool in errors and within an Env or a session.
	Name string

	// Workers is the number of threads, at most 4096. Zero means one fewer than
	// GOMAXPROCS, because the caller of ParallelFor works too, but at least one.
	Workers int

	// Spin is how long an idle worker looks for work before it sleeps. Zero
	// means 100 microseconds, and a negative value turns spinning off. Fewer than
	// GOMAXPROCS workers of a pool spin at a time.
	Spin time.Duration

	// Thread describes every worker. Worker i is called "NAME-i", after
	// Thread.Name or else the pool's Name.
	Thread thread.Options
}

// A Pool is a fixed set of worker threads, made by [New]. Any number of
// goroutines may use it at once, and so may its own tasks.
type Pool sched.Pool

// New starts a pool. If a worker cannot be started, New joins the others
// before it returns the error.
func New(opts Options) (*Pool, error) {
	p, err := sched.New(sched.Options(opts), sched.Owner{}, marker.Caller())
	return (*Pool)(p), err
}

// Workers returns the number of worker threads.
func (p *Pool) Workers() int { return (*sched.Pool)(p).Workers() }

// ParallelFor calls body on disjoint chunks [lo, hi) that cover [0, n), and
// returns when every call has. Each chunk but the last holds grain indices; a
// grain of zero picks a size that gives every thread a few chunks.
//
// The caller runs chunks too, and runs them all if the workers are busy, so
// loops may nest. On a plain goroutine those chunks cannot use thread keys:
// start the loop from a task if they need to.
//
// An error from body, a panic (as a [*thread.PanicError]) or the end of ctx
// stops further chunks from starting, and the first of them is returned. A
// closed pool returns [ErrClosed].
func (p *Pool) ParallelFor(ctx context.Context, n, grain int, body func(lo, hi int) error) error {
	return (*sched.Pool)(p).ParallelFor(ctx, n, grain, body)
}

// Close refuses new work, except from the pool's own workers, lets the workers
// finish everything queued, and joins them, key destructors included.
//
// A worker cannot join itself: called on one, Close returns nil at once and
// the rest happens in the background. Later calls return [ErrClosed] at once.
// In both cases [Pool.Done] tells when the workers are gone. A pool of an Env
// or a session stays open and returns [ErrOwned].
func (p *Pool) Close() error { return (*sched.Pool)(p).Close(marker.Caller()) }

// Done returns a channel that is closed when every worker has been joined.
func (p *Pool) Done() <-chan struct{} { return (*sched.Pool)(p).Done() }

// A Future is the result of a submitted task. It may be dropped unread.
type Future[T any] struct {
	task  sched.Task
	value T
}

// Submit queues fn to be called with ctx on one of p's workers, and never
// blocks. A pool of one worker starts tasks in the order of submission, unless
// a task waits for a later one.
//
// If ctx ends while the task is queued, fn is never called and the result is
// ctx.Err(). Once fn has begun, it is up to fn to heed ctx. If p is closed, the
// result is [ErrClosed].
func Submit[T any](ctx context.Context, p *Pool, fn func(context.Context) (T, error)) *Future[T] {
	f := new(Future[T])
	_ = (*sched.Pool)(p).Submit(ctx, &f.task, func() (err error) { // Wait reports a refusal
		f.value, err = fn(ctx)
		return err
	})
	return f
}

// Wait waits for the task and returns its results, or a [*thread.PanicError] if
// it panicked. It may be called any number of times.
//
// A worker that waits for an unstarted task of its own pool runs it on the spot,
// so tasks may submit and wait for others without running out of workers.
func (f *Future[T]) Wait() (T, error) {
	err := f.task.Wait()
	return f.value, err
}

// Done returns a channel that is closed when Wait would not block. Tasks should
// use Wait: a worker that blocks on this channel runs nothing meanwhile.
func (f *Future[T]) Done() <-chan struct{} { return f.task.Done() }
