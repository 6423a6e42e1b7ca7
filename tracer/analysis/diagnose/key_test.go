package diagnose

import (
	"strconv"
	"testing"

	"github.com/ortrace/ortrace/tracer/trace"
)

const eagain = 11

func TestKeyReadInDestructor(t *testing.T) {
	tell := func(argument trace.Access) (s *story, worker int, holder trace.Pointer) {
		s = newStory()
		detach := s.fn(s.app, "detach")
		holder, worker = s.global(s.app, "record_key"), s.spawn(s.fn(s.app, "work"))
		s.createKey(0, s.fn(s.app, "init"), holder, detach)
		s.effect(detach, argument, trace.Touch{Data: holder, Access: trace.AccessGetKey})
		s.enterKey(worker, 0, 1, detach, 1<<20)
		return s, worker, holder
	}
	s, worker, holder := tell(trace.AccessFree)
	s.crash(worker, sigABRT, s.in("abort", s.fn(s.app, "detach")))
	s.uses(worker, holder, trace.RouteOperand)
	s.want(t, "error key-read-in-destructor", "detach", "pthread_getspecific", "record_key", "work")

	s, worker, _ = tell(trace.AccessFree)
	s.crash(worker, sigABRT, s.in("free", s.fn(s.app, "detach")))
	s.want(t, "error crash-in-teardown")

	s, worker, _ = tell(0)
	s.leave(worker)
	s.want(t, "warning key-read-in-destructor", "ignores its argument")

	s, worker, _ = tell(trace.AccessFree)
	s.leave(worker)
	s.wantNothing(t)
}

func TestKeyDestructorLoop(t *testing.T) {
	const value = 1 << 20
	tell := func(argument trace.Access, left uint64) *story {
		s := newStory()
		release := s.fn(s.app, "arena_release")
		s.createKey(0, s.fn(s.app, "init"), s.global(s.app, "arena_key"), release)
		s.effect(release, argument)
		for range 3 {
			worker := s.spawn(s.fn(s.app, "work"))
			for round := 1; round <= lastRound; round++ {
				s.enterKey(worker, 0, round, release, value)
				s.add(&trace.Return{At: s.at(worker), Left: left * uint64(round/lastRound)})
			}
		}
		return s
	}
	if f := tell(trace.AccessFree, value+64).want(t, "warning key-destructor-loop", "arena_release"); f.Count != 3 {
		t.Errorf("the count is %d, want one for each of 3 threads", f.Count)
	}
	tell(trace.AccessFree, value).want(t, "warning key-destructor-loop")
	tell(trace.AccessRead, value).want(t, "note key-destructor-loop")
	tell(trace.AccessFree, 0).wantNothing(t)
}

func TestKeyLeak(t *testing.T) {
	tell := func(loads int) *story {
		s := newStory()
		for i := range loads {
			lib := s.load("libplugin.so")
			s.createKey(i, s.fn(lib, "plugin_init"), s.global(lib, "key"), nil)
			s.unload(lib)
		}
		return s
	}
	tell(leakyLoads - 1).wantNothing(t)
	tell(leakyLoads).want(t, "warning key-leak", "plugin_init", "libplugin.so", "3 loads")

	s := tell(128)
	s.add(&trace.KeyCreate{At: s.at(s.main), Errno: eagain, Stack: s.in("pthread_key_create", s.fn(s.app, "open_session"))})
	s.crash(s.main, sigABRT, s.in("abort", s.fn(s.app, "open_session")))
	s.want(t, "error key-leak", "plugin_init", "open_session got EAGAIN")

	s = tell(leakyLoads)
	s.gap(trace.GapLost)
	s.wantNothing(t)

	// A plugin that is rebuilt before each load has its functions at new places.
	s = newStory()
	for i := range leakyLoads {
		lib := s.load("libplugin.so")
		lib.BuildID = strconv.Itoa(i)
		s.next[lib] += uint64(i) << 12
		s.createKey(i, s.fn(lib, "plugin_init"), s.global(lib, "key"), nil)
		s.unload(lib)
	}
	s.want(t, "warning key-leak", "plugin_init", "3 loads")

	s = newStory()
	for i := range 20 {
		s.createKey(i, s.fn(s.app, "tls_wrapper"), noObject, nil)
	}
	s.wantNothing(t)
}

func TestKeyDeletedInUse(t *testing.T) {
	tell := func(value uint64, tail func(*story) *trace.TailCall) (*story, trace.Pointer) {
		s := newStory()
		holder, fini := s.global(s.app, "client_key"), s.fn(s.load("libparser.so"), "parser_fini")
		s.createKey(0, s.fn(s.app, "main"), holder, nil)
		s.add(&trace.KeyDelete{At: s.at(s.main), Value: value, Stack: s.in("pthread_key_delete", fini)})
		if tail != nil {
			s.add(tail(s))
		}
		return s, holder
	}
	s, holder := tell(1, nil)
	s.crash(s.main, sigABRT, s.in("abort", s.fn(s.app, "set_client")))
	s.uses(s.main, holder, trace.RouteCode)
	s.want(t, "error key-deleted-in-use", "parser_fini", "libparser.so", "client_key")

	s, _ = tell(1, nil)
	s.want(t, "warning key-deleted-in-use")

	s, _ = tell(0, nil)
	s.wantNothing(t)

	// The owner deleted it, in a function that left the stack by a tail call.
	s, _ = tell(1, func(s *story) *trace.TailCall {
		return &trace.TailCall{At: s.last(s.main), Function: s.fn(s.app, "drop_key")}
	})
	s.wantNothing(t)
	s, _ = tell(1, func(s *story) *trace.TailCall { return &trace.TailCall{At: s.last(s.main)} })
	s.wantNothing(t)
}
