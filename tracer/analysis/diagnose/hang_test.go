package diagnose

import (
	"strings"
	"testing"
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

// joinUnder is a main thread that joins a worker from under a function, outside exit, until the time-out.
func joinUnder(function string, wait trace.Wait) (s *story, worker int) {
	s = newStory()
	worker = s.spawn(s.fn(s.app, "serve"))
	s.join(s.main, worker)
	s.capture(trace.CaptureTimeout, 0)
	s.seen(s.main, s.in("pthread_join", s.fn(s.app, function)), trace.Wait{Kind: trace.WaitJoin, Owner: worker})
	s.seen(worker, s.in(wait.Syscall, s.fn(s.app, "serve")), wait)
	return s, worker
}

func TestNamesThatShowATeardown(t *testing.T) {
	for name, want := range map[string]sign{
		"Pool::~Pool": inDestructor,
		"<app::Pool as core::ops::drop::Drop>::drop": inDestructor,
		"stop_and_wait":        inStopFunction,
		"uv_loop_close":        inStopFunction,
		"Server::ShutDown":     inStopFunction,
		"wait_for_shutdown":    noSign,
		"Server::runUntilStop": noSign,
		"StopWatch::lap":       noSign,
		"terminal_size":        noSign,
		"drop_privileges":      noSign,
	} {
		if got := signOfName(name); got != want {
			t.Errorf("%s has the sign %d, want %d", name, got, want)
		}
	}
}

func TestJoinOfAThreadInASystemCall(t *testing.T) {
	for _, c := range []struct {
		function, source string
		feeder           trace.Feeder
		verdict          string
	}{
		{"server_stop", "listening socket", trace.FedByStranger, "error"},
		{"server_stop", "connection", trace.FedByPeer, "error"},
		{"server_stop", "pipe", trace.FedByPeer, "note"},
		{"server_stop", "timer", trace.FedByPeer, "note"},
		{"Server::~Server", "eventfd", trace.FedBySelf, "error"},
		{"Server::~Server", "listening socket", trace.FedByStranger, ""},
		{"server_run", "eventfd", trace.FedBySelf, ""},
	} {
		t.Run(c.function+"/"+c.source, func(t *testing.T) {
			s, worker := joinUnder(c.function, trace.Wait{Kind: trace.WaitSyscall, Syscall: "epoll_wait"})
			s.add(&trace.Source{At: s.last(worker), Name: c.source, Feeder: c.feeder, Descriptor: 7})
			switch c.verdict {
			case "":
				s.wantNothing(t)
			case "note":
				s.want(t, "note teardown-deadlock")
			default:
				s.want(t, "error teardown-deadlock", c.function, "in epoll_wait on "+c.source+" 7")
			}
		})
	}
}

func TestJoinOfASlowDiskIsNoDeadlock(t *testing.T) {
	s, _ := joinUnder("journal_close", trace.Wait{Kind: trace.WaitSyscall, Syscall: "fsync"})
	s.want(t, "note teardown-deadlock")
}

func TestWhichHalfOfStoppingWasLeftOut(t *testing.T) {
	for _, c := range []struct {
		sets, wakes bool
		says        string
	}{
		{true, false, "The wake-up was lost: teardown sets quit"},
		{false, true, "Nobody told it to stop: its loop tests quit (now 0)"},
		{true, true, "Teardown sets quit, but the thread went back to waiting"},
		{false, false, "Nothing has woken it since the teardown began. Its loop tests quit (now 0)"},
	} {
		s := newStory()
		stop, loop := s.fn(s.app, "stop_spooler"), s.fn(s.app, "spool")
		quit, spooler := s.global(s.app, "quit"), s.global(s.app, "spooler")
		worker := s.spawn(loop)
		s.add(&trace.StateChange{At: s.at(worker), State: trace.Blocked})
		s.now += 50 * time.Millisecond
		s.exit(s.main)
		s.enter(s.main, trace.ExitHandler, stop, noObject)
		woken := s.now
		if c.wakes {
			s.add(&trace.StateChange{At: s.at(worker), State: trace.OnCPU},
				&trace.StateChange{At: s.at(worker), State: trace.Blocked})
		}
		s.join(s.main, worker)
		s.capture(trace.CaptureTimeout, 0)
		s.seen(s.main, s.in("pthread_join", stop), trace.Wait{Kind: trace.WaitJoin, Owner: worker})
		s.seen(worker, s.in("pthread_cond_wait", loop), trace.Wait{Kind: trace.WaitCondition, On: spooler})
		s.add(&trace.Member{At: s.last(worker), Addr: spooler.Addr, Name: "spooler.wanted"})
		s.add(&trace.Cue{At: s.last(worker), Kind: trace.CueTested, Data: quit})
		says := []string{c.says, "on the condition variable spooler.wanted", "waited for 1.00 s"}
		if c.sets {
			s.add(&trace.Cue{At: s.last(s.main), Kind: trace.CueWritten, Data: quit})
		}
		if c.wakes {
			s.add(&trace.Wakeup{At: s.last(worker), Waker: s.main, Woken: woken})
			says = append(says, "after the main thread last woke it")
		}
		if !c.wakes {
			says = says[:2]
		}
		s.want(t, "error teardown-deadlock", says...)
	}
}

func TestJoinThatHoldsPythonsLock(t *testing.T) {
	for caller, verdict := range map[string]string{"_PyEval_EvalFrameDefault": "error", "main": "note"} {
		s := newStory()
		worker := s.spawn(s.fn(s.app, "prefetch"))
		s.join(s.main, worker)
		s.capture(trace.CaptureTimeout, 0)
		s.seen(s.main, s.in("pthread_join", s.fn(s.app, "loader_close"), s.fn(s.app, caller)),
			trace.Wait{Kind: trace.WaitJoin, Owner: worker})
		s.seen(worker, s.in("pthread_cond_timedwait", s.fn(s.app, "PyGILState_Ensure")),
			trace.Wait{Kind: trace.WaitCondition, Timed: true})
		s.want(t, verdict+" teardown-deadlock", "prefetch")
	}
}

func TestForkedChildWaitsOutsideTeardown(t *testing.T) {
	for kind, stuck := range map[trace.WaitKind]bool{trace.WaitCondition: true, trace.WaitSemaphore: false} {
		s := newStory()
		s.spawn(s.fn(s.app, "pool_worker"))
		parent := s.main
		s.main += 50
		s.add(&trace.ProcessStart{At: s.at(s.main), Parent: parent, ParentThread: parent, Forked: true})
		s.capture(trace.CaptureTimeout, 0)
		s.seen(s.main, s.in("futex", s.fn(s.app, "parallel_for")), trace.Wait{Kind: kind})
		if stuck {
			s.want(t, "error teardown-deadlock", "parallel_for", "pool_worker", "only in the parent")
		} else {
			s.wantNothing(t)
		}
	}
}

// A thread that polls may be sending what is left, so a look at a live process does not blame it.
func TestALibraryThreadThatPollsThroughItsShutdown(t *testing.T) {
	for _, reason := range []trace.CaptureReason{trace.CaptureTimeout, trace.CaptureRequest} {
		s := newStory()
		library := s.load("libqueue.so")
		destroy, serve := s.fn(library, "queue_destroy"), s.fn(library, "serve")
		worker := s.spawn(serve)
		stack := &trace.Stack{Locations: []*trace.Location{destroy, s.fn(s.app, "main")}}
		s.add(&trace.Shutdown{At: s.at(s.main), Kind: trace.ShutdownClose, Function: destroy, Stack: stack})
		s.join(s.main, worker)
		for range 10 {
			s.add(&trace.StateChange{At: s.at(worker), State: trace.OnCPU})
			s.add(&trace.StateChange{At: s.at(worker), State: trace.Blocked})
			s.now += 100 * time.Millisecond
		}
		s.capture(reason, 0)
		s.seen(s.main, s.in("pthread_join", stack.Locations...), trace.Wait{Kind: trace.WaitJoin, Owner: worker})
		s.seen(worker, s.in("poll", serve), trace.Wait{Kind: trace.WaitSyscall, Syscall: "poll", Timed: true})
		s.add(&trace.Source{At: s.last(worker), Name: "connection", Feeder: trace.FedByPeer, Descriptor: 7})
		if reason == trace.CaptureTimeout {
			s.want(t, "error teardown-deadlock", "queue_destroy", "in poll")
		} else {
			s.wantNothing(t)
		}
	}
}

func TestAWaitForTheGILAfterFinalisation(t *testing.T) {
	tell := func(named, restarted bool) *story {
		s := newStory()
		python := s.load("libpython3.11.so")
		call := &trace.Shutdown{At: s.at(s.main), Kind: trace.ShutdownInterpreter}
		if named {
			call.Function = s.fn(python, "Py_FinalizeEx")
		}
		s.add(call, &trace.ShutdownReturn{At: s.at(s.main)})
		if restarted {
			s.add(&trace.Startup{At: s.at(s.main), Function: s.fn(python, "Py_Initialize"), Caller: s.fn(s.app, "main")})
		}
		s.exit(s.main)
		s.capture(trace.CaptureTimeout, 0)
		stack := s.in("futex_wait", s.fn(python, "take_gil"), s.fn(python, "PyGILState_Ensure"), s.fn(s.app, "Cache::~Cache"))
		s.seen(s.main, stack, trace.Wait{Kind: trace.WaitFutex})
		return s
	}
	tell(true, false).want(t, "error teardown-deadlock", "GIL")
	tell(false, false).want(t, "error teardown-deadlock", "GIL")
	for _, f := range tell(true, true).findings() {
		if strings.Contains(f.Summary, "GIL") {
			t.Errorf("a new interpreter's GIL is blamed: %s", f.Summary)
		}
	}
}
