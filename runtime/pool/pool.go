//go:build linux && cgo

// Package pool runs tasks and parallel loops on a fixed set of real threads.
//
// Each worker is a pthread, so native libraries see stable threads with known
// names, stacks and affinities, and [thread.Key] works in tasks. A worker that
// runs out of work spins briefly, which makes the next hand-over far cheaper
// than a channel send to a locked goroutine, and then sleeps.
//
// Like a thread's function, a task or a loop body must not call
// [runtime.Goexit]. The package needs Linux and cgo.
package pool

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/ortrace/ortrace/runtime/internal/core"
	"github.com/ortrace/ortrace/runtime/thread"
)

var (
	// ErrClosed is returned for work that arrives after Close, and by a second Close.
	ErrClosed = core.ErrPoolClosed
	// ErrOwned is returned by Close for a pool of an Env or a session.
	ErrOwned = core.ErrOwned
	// ErrDeadlock is returned by Wait for a task that is itself waiting for the caller.
	ErrDeadlock = core.ErrDeadlock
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
type Pool core.Object

// New starts a pool. If a worker cannot be started, New joins the others
// before it returns the error.
func New(opts Options) (*Pool, error) {
	p, err := core.NewPool(core.PoolOptions{
		Name: opts.Name, Workers: opts.Workers, Spin: opts.Spin, Thread: core.ThreadOptions(opts.Thread),
	}, core.Caller())
	return (*Pool)(p), err
}

// Workers returns the number of worker threads.
func (p *Pool) Workers() int { return (*core.Object)(p).Workers() }

// ParallelFor calls body on disjoint chunks [lo, hi) that cover [0, n), and
// returns when every call has. Each chunk but the last holds grain indices; a
// grain of zero picks a size that gives every thread a few chunks.
//
// The caller runs chunks too, and runs them all if the workers are busy, so
// loops may nest. Thread keys work in every chunk. The values that a plain
// goroutine sets are destroyed before the loop returns: start the loop from a
// task to keep them all for the next.
//
// An error from body, a panic (as a [*thread.PanicError]) or the end of ctx
// stops further chunks from starting, and the first of them is returned. A
// closed pool returns [ErrClosed].
func (p *Pool) ParallelFor(ctx context.Context, n, grain int, body func(lo, hi int) error) error {
	return (*core.Object)(p).For(ctx, n, grain, body, panicked)
}

func panicked(value any) error { return &thread.PanicError{Value: value, Stack: debug.Stack()} }

// Close refuses new work, except from the pool's own workers, lets the workers
// finish everything queued, and joins them, key destructors included.
//
// A worker cannot join itself: called on one, Close returns nil at once and
// the rest happens in the background. Later calls return [ErrClosed] at once.
// In both cases [Pool.Done] tells when the workers are gone. A pool of an Env
// or a session stays open and returns [ErrOwned].
func (p *Pool) Close() error { return core.ClosePool((*core.Object)(p), core.Caller()) }

// Done returns a channel that is closed when every worker has been joined.
func (p *Pool) Done() <-chan struct{} { return (*core.Object)(p).Done() }

// A Future is the result of a submitted task. It may be dropped unread.
type Future[T any] struct {
	task  core.Task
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
	f.task.Submit(ctx, (*core.Object)(p), func() (err error) {
		defer func() {
			if value := recover(); value != nil {
				err = panicked(value)
			}
		}()
		f.value, err = fn(ctx)
		return err
	})
	return f
}

// Wait waits for the task and returns its results, or a [*thread.PanicError] if
// it panicked. It may be called any number of times.
//
// A worker that waits for an unstarted task of its own pool runs it on the spot,
// so tasks may submit and wait for others without running out of workers. Nor
// do pools whose tasks wait for each other run out. If tasks wait for each other
// in a circle, one Wait returns [ErrDeadlock], and may be called again later.
func (f *Future[T]) Wait() (T, error) {
	ended, err := f.task.Wait()
	if !ended {
		var zero T
		return zero, err
	}
	return f.value, err
}

// Done returns a channel that is closed when Wait would not block. Tasks should
// use Wait: a worker that blocks on this channel runs nothing meanwhile.
func (f *Future[T]) Done() <-chan struct{} { return f.task.Done() }
