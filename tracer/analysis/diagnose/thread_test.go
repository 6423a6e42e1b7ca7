package diagnose

import (
	"testing"

	"github.com/ortrace/ortrace/tracer/trace"
)

func TestThreadLeak(t *testing.T) {
	tell := func(overlap bool) *story {
		s := newStory()
		for range 20 {
			if tid := s.spawn(s.fn(s.app, "play_tone")); !overlap {
				s.finish(tid)
			}
		}
		for tid := s.main + 1; overlap && tid <= s.lastTID; tid++ {
			s.finish(tid)
		}
		return s
	}
	tell(false).want(t, "warning thread-leak", "start_worker", "play_tone", "20 threads")
	tell(true).wantNothing(t)

	s := tell(false)
	s.add(&trace.ThreadCreateFailed{At: s.at(s.main), Errno: eagain, Stack: s.in("pthread_create", s.fn(s.app, "start_worker"))})
	s.crash(s.main, sigABRT, s.in("abort", s.fn(s.app, "start_worker")))
	s.want(t, "error thread-leak", "EAGAIN")

	s = tell(false)
	for tid := s.main + 1; tid <= s.lastTID; tid++ {
		s.join(s.main, tid)
	}
	s.wantNothing(t)

	s = tell(false)
	s.gap(trace.GapLost)
	s.wantNothing(t)
}

func TestJoinableThreadDestroyed(t *testing.T) {
	for thrown, verdict := range map[bool]string{false: "error joinable-thread-destroyed", true: "error crash-in-teardown"} {
		s := newStory()
		scheduler, destroy, ticker := s.global(s.app, "scheduler"), s.fn(s.app, "Scheduler::~Scheduler"), s.spawn(s.fn(s.app, "tick_loop"))
		destroy.Frames[0].File, destroy.Frames[0].Line = "", 0 // With debug information, an inlined ~thread would show.
		s.exit(s.main)
		s.enter(s.main, trace.ExitHandler, destroy, scheduler)
		says := "tick_loop"
		if thrown {
			s.add(&trace.Throw{At: s.at(s.main), Type: "std::runtime_error", Stack: s.in("__cxa_throw", destroy)})
			says = "uncaught std::runtime_error"
		}
		s.crash(s.main, sigABRT, s.in("std::terminate", destroy))
		s.add(&trace.Holder{At: s.last(s.main), Target: ticker, Data: scheduler, Route: trace.RouteHeld})
		s.want(t, verdict, "scheduler", says)
	}
}

func TestStackImbalance(t *testing.T) {
	s := newStory()
	callback, worker := s.fn(s.load("libpool.so"), "worker_main"), s.spawn(s.fn(s.app, "host_entry"))
	s.crash(worker, sigSEGV, &trace.Stack{Locations: []*trace.Location{{Addr: 4}}})
	s.seen(s.main, s.in("pthread_join", s.fn(s.app, "pool_destroy")), trace.Wait{Kind: trace.WaitJoin, Owner: worker})
	s.add(&trace.Imbalance{At: s.last(worker), Function: callback, Caller: s.fn(s.app, "host_entry"), Popped: 4})
	s.want(t, "error stack-imbalance", "worker_main (libpool.so", "ret 4", "pool_destroy")
}

// stuckHandler is an exit handler that waits for ever, with one worker about.
func stuckHandler(before func(s *story, worker int), waits func(s *story, worker int) (handler, other trace.Wait)) *story {
	s := newStory()
	drain, worker := s.fn(s.app, "drain_queue"), s.spawn(s.fn(s.app, "speaker_loop"))
	if before != nil {
		before(s, worker)
	}
	s.exit(s.main)
	s.enter(s.main, trace.ExitHandler, drain, noObject)
	s.capture(trace.CaptureTimeout, 0)
	handler, other := waits(s, worker)
	s.seen(s.main, s.in("futex", drain), handler)
	if before == nil {
		s.seen(worker, s.in("futex", s.fn(s.app, "speaker_loop")), other)
	}
	return s
}

func TestTeardownDeadlock(t *testing.T) {
	joins := func(other trace.Wait) *story {
		return stuckHandler(nil, func(_ *story, worker int) (trace.Wait, trace.Wait) {
			return trace.Wait{Kind: trace.WaitJoin, Owner: worker}, other
		})
	}
	if f := joins(trace.Wait{Kind: trace.WaitLoaderLock, Owner: 100}).want(t, "error teardown-deadlock", "drain_queue", "speaker_loop", "loader's lock"); f.Confidence != trace.Suspected {
		t.Error("a cycle through an owner that was read from memory is called proven")
	}
	if f := joins(trace.Wait{Kind: trace.WaitJoin, Owner: 100}).want(t, "error teardown-deadlock"); f.Confidence != trace.Proven {
		t.Error("a cycle of joins is not called proven")
	}
	if f := joins(trace.Wait{Kind: trace.WaitCondition}).want(t, "error teardown-deadlock", "Nothing has woken it"); f.Confidence != trace.Suspected {
		t.Error("a wait without an owner is called proven")
	}
	joins(trace.Wait{Kind: trace.WaitCondition, Timed: true}).want(t, "note teardown-deadlock")
	joins(trace.Wait{Kind: trace.WaitSleep, Timed: true}).want(t, "note teardown-deadlock")

	stuckHandler(func(s *story, worker int) {
		s.add(&trace.Cancel{At: s.at(s.main), Target: worker, Stack: s.in("pthread_cancel", s.fn(s.app, "main"))})
		s.finish(worker)
	}, func(s *story, worker int) (handler, _ trace.Wait) {
		return trace.Wait{Kind: trace.WaitMutex, On: s.global(s.app, "queue_lock"), Owner: worker}, handler
	}).want(t, "error teardown-deadlock", "queue_lock", "speaker_loop", "was cancelled")
}

func TestWaitThatARunningThreadMayEnd(t *testing.T) {
	for refers, verdict := range map[bool]string{true: "note teardown-deadlock", false: "error teardown-deadlock"} {
		var done trace.Pointer
		s := stuckHandler(nil, func(s *story, _ int) (handler, other trace.Wait) {
			done = s.global(s.app, "done")
			return trace.Wait{Kind: trace.WaitSemaphore, On: done}, other
		})
		if refers {
			s.uses(s.lastTID, done, trace.RouteCode)
		}
		s.want(t, verdict)
	}
}

func TestSnapshotReadsThePhaseFromTheStack(t *testing.T) {
	for _, inExit := range []bool{true, false} {
		s := newStory()
		worker := s.spawn(s.fn(s.app, "work"))
		s.gap(trace.GapLate)
		s.capture(trace.CaptureRequest, 0)
		stack := s.in("pthread_mutex_lock", s.fn(s.app, "flush"))
		if inExit {
			stack.Locations = append(stack.Locations, s.fn(s.libc, "exit"))
		}
		s.seen(s.main, stack, trace.Wait{Kind: trace.WaitMutex, Owner: worker})
		s.seen(worker, s.in("pthread_mutex_lock", s.fn(s.app, "work")), trace.Wait{Kind: trace.WaitMutex, Owner: s.main})
		if inExit {
			s.want(t, "error teardown-deadlock", "running the exit handlers", "flush")
		} else {
			s.want(t, "error teardown-deadlock", "The main thread is blocked on a mutex, which thread 2 holds")
		}
	}
}

func TestJoinOfAThreadThatPolls(t *testing.T) {
	for wakes, verdict := range map[int]string{1: "note teardown-deadlock", 20: "error teardown-deadlock"} {
		s := newStory()
		stop, loop := s.fn(s.app, "stop_ticker"), s.fn(s.app, "tick_loop")
		ticker := s.spawn(loop)
		s.exit(s.main)
		s.enter(s.main, trace.ExitHandler, stop, noObject)
		s.join(s.main, ticker)
		for range wakes {
			s.add(&trace.StateChange{At: s.at(ticker), State: trace.OnCPU}, &trace.StateChange{At: s.at(ticker), State: trace.Blocked})
		}
		s.capture(trace.CaptureTimeout, 0)
		s.seen(s.main, s.in("pthread_join", stop), trace.Wait{Kind: trace.WaitJoin, Owner: ticker})
		s.seen(ticker, s.in("nanosleep", loop), trace.Wait{Kind: trace.WaitSleep, Timed: true})
		s.add(&trace.Poll{At: s.last(ticker), Frame: 1, Data: s.global(s.app, "stopping")})
		s.want(t, verdict, "stop_ticker", "tick_loop")
	}
}
