package diagnose

import (
	"testing"

	"github.com/ortrace/ortrace/tracer/trace"
)

var noObject trace.Pointer

// lateUser is a crash in the destructor of an older global, after that of the one returned.
func lateUser(s *story) (logger trace.Pointer) {
	logger, connection := s.global(s.app, "logger"), s.global(s.app, "upstream")
	closeLog, hangUp := s.fn(s.app, "Logger::~Logger"), s.fn(s.app, "Connection::~Connection")
	s.atexit(hangUp, connection)
	s.atexit(closeLog, logger)
	s.exit(s.main)
	s.run(s.main, trace.ExitHandler, closeLog, logger)
	s.enter(s.main, trace.ExitHandler, hangUp, connection)
	s.crash(s.main, sigSEGV, s.in("", s.fn(s.app, "log_line"), hangUp))
	return logger
}

func TestStaticOrder(t *testing.T) {
	s := newStory()
	field := lateUser(s)
	field.Addr += 16
	s.uses(s.main, field, trace.RouteOperand)
	if f := s.want(t, "error static-order", "logger was built later", "Connection::~Connection", "log_line"); f.Confidence != trace.Suspected {
		t.Error("a link that rests on reading code is called proven")
	}
}

func TestCrashOnOtherDataIsNotStaticOrder(t *testing.T) {
	s := newStory()
	lateUser(s)
	s.uses(s.main, s.global(s.app, "samples"), trace.RouteOperand)
	s.want(t, "error crash-in-teardown", "Connection::~Connection", "the destructor of logger ran")
}

func TestCrashOutsideTeardown(t *testing.T) {
	s := newStory()
	s.crash(s.main, sigSEGV, s.in("", s.fn(s.app, "main")))
	s.wantNothing(t)
}

func TestBrokenPipeInTeardownIsNoCrash(t *testing.T) {
	const sigPIPE = 13
	s := newStory()
	s.exit(s.main)
	s.crash(s.main, sigPIPE, s.in("write"))
	s.wantNothing(t)
}

func TestThreadOutlivesStatics(t *testing.T) {
	for _, c := range []struct {
		name    string
		access  trace.Access
		route   trace.Route
		verdict string
	}{
		{"freed data in its code", trace.AccessFree, trace.RouteCode, "error thread-outlives-statics"},
		{"cleared operand", trace.AccessWrite | trace.AccessClear, trace.RouteOperand, "error thread-outlives-statics"},
		{"a stop flag in its code", trace.AccessWrite, trace.RouteCode, "error crash-in-teardown"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newStory()
			state, cleanup, loop := s.global(s.app, "state"), s.fn(s.app, "cleanup"), s.fn(s.app, "client_loop")
			client := s.spawn(loop)
			s.exit(s.main)
			s.run(s.main, trace.ExitHandler, cleanup, noObject)
			s.crash(client, sigSEGV, s.in("", loop))
			s.seen(s.main, s.in("exit"), trace.Wait{})
			s.effect(cleanup, 0, trace.Touch{Data: state, Access: c.access})
			s.uses(client, state, c.route)
			s.want(t, c.verdict, "cleanup", "client_loop")
		})
	}
}

func TestIdleThreadInDestroyedObject(t *testing.T) {
	s := newStory()
	pool, worker := s.global(s.app, "pool"), s.spawn(s.fn(s.app, "work"))
	s.exit(s.main)
	s.run(s.main, trace.ExitHandler, s.fn(s.app, "Pool::~Pool"), pool)
	s.capture(trace.CaptureExit, s.main)
	s.seen(s.main, s.in("_exit"), trace.Wait{})
	s.seen(worker, s.in("sem_wait", s.fn(s.app, "work")), trace.Wait{Kind: trace.WaitSemaphore, On: pool})
	s.want(t, "note thread-outlives-statics", "pool", "work")
}

func TestTLSAfterDestroy(t *testing.T) {
	tell := func() (s *story, worker int, state trace.Pointer, detach *trace.Location) {
		s = newStory()
		state, detach, worker = s.threadLocal("state"), s.fn(s.app, "detach"), s.spawn(s.fn(s.app, "work"))
		s.createKey(0, s.fn(s.app, "init"), s.global(s.app, "key"), detach)
		s.run(worker, trace.TLSDestructor, s.fn(s.app, "State::~State"), state)
		s.enterKey(worker, 0, 1, detach, state.Addr)
		return s, worker, state, detach
	}
	s, worker, state, detach := tell()
	s.crash(worker, sigABRT, s.in("abort", detach))
	s.uses(worker, state, trace.RouteOperand)
	s.want(t, "error tls-after-destroy", "thread_local state", "detach", "work", "before it calls key destructors")

	s, worker, _, detach = tell()
	s.effect(detach, trace.AccessRead)
	s.leave(worker)
	s.want(t, "warning tls-after-destroy", "without a check")

	s, worker, _, detach = tell()
	s.effect(detach, trace.AccessRead|trace.AccessTest)
	s.leave(worker)
	s.wantNothing(t)
}

func TestDestroyedTwice(t *testing.T) {
	tell := func() (*story, *trace.Location, trace.Pointer) {
		s := newStory()
		reader, writer := s.load("libreader.so"), s.load("libwriter.so")
		profile, first, second := s.global(reader, "profile"), s.fn(writer, "Profile::~Profile"), s.fn(reader, "Profile::~Profile")
		s.atexit(second, profile)
		s.atexit(first, profile)
		s.exit(s.main)
		s.run(s.main, trace.ExitHandler, first, profile)
		s.enter(s.main, trace.ExitHandler, second, profile)
		return s, second, profile
	}
	s, second, profile := tell()
	s.crash(s.main, sigABRT, s.in("free", second))
	s.uses(s.main, profile, trace.RouteOperand)
	s.want(t, "error destroyed-twice", "profile", "libreader.so", "libwriter.so")

	s, _, _ = tell()
	s.leave(s.main)
	s.want(t, "warning destroyed-twice")
}

func TestRepeatsThatAreNotDestroyedTwice(t *testing.T) {
	s := newStory()
	object, destroy, plain := s.global(s.app, "cache"), s.fn(s.app, "Cache::~Cache"), s.fn(s.app, "flush")
	for range 2 {
		s.atexit(destroy, object)
		s.run(s.main, trace.ExitHandler, destroy, object)
		s.atexit(plain, noObject)
	}
	s.run(s.main, trace.ExitHandler, plain, noObject)
	s.run(s.main, trace.ExitHandler, plain, noObject)
	s.wantNothing(t)
}

func (s *story) env(runtime *trace.Module, action trace.ObjectAction, api, caller string) {
	s.add(&trace.Object{At: s.at(s.main), Action: action, Runtime: "ONNX Runtime", Module: runtime, Type: "Env", ID: 7, API: api,
		Stack: s.in("", s.fn(runtime, api), s.fn(s.app, caller))})
}

func TestLedger(t *testing.T) {
	tell := func(releases int) *story {
		s := newStory()
		runtime := s.load("libonnxruntime.so")
		s.env(runtime, trace.ObjectCreated, "CreateEnv", "start_up")
		for _, caller := range []string{"shut_down", "clean_up"}[:releases] {
			s.env(runtime, trace.ObjectReleased, "ReleaseEnv", caller)
		}
		return s
	}
	tell(0).want(t, "note object-leak", "start_up called CreateEnv")
	tell(1).wantNothing(t)
	tell(2).want(t, "warning destroyed-twice", "shut_down called ReleaseEnv", "clean_up called ReleaseEnv again")

	s := tell(2)
	s.gap(trace.GapLate)
	s.wantNothing(t)
}

func TestReleaseAfterTheRuntimesStatics(t *testing.T) {
	s := newStory()
	runtime, holder := s.load("libonnxruntime.so"), s.fn(s.app, "Holder::~Holder")
	s.env(runtime, trace.ObjectCreated, "CreateEnv", "main")
	s.atexit(s.fn(runtime, "cleanup"), noObject)
	s.exit(s.main)
	s.run(s.main, trace.ExitHandler, s.fn(runtime, "cleanup"), noObject)
	s.enter(s.main, trace.ExitHandler, holder, s.global(s.app, "app_env"))
	s.env(runtime, trace.ObjectReleased, "ReleaseEnv", "Holder::~Holder")
	s.crash(s.main, sigSEGV, s.in("", s.fn(runtime, "ReleaseEnv"), holder))
	s.want(t, "error static-order", "app_env", "ReleaseEnv", "libonnxruntime.so")
}

func TestSymbolClashOutranksUseAfterDestruction(t *testing.T) {
	for sameSource, verdict := range map[bool]string{false: "error symbol-clash", true: "error static-order"} {
		s := newStory()
		own, bound := s.fn(s.load("libruntime.so"), "Field::~Field"), s.fn(s.load("libvision.so"), "Field::~Field")
		if sameSource {
			bound.Frames = own.Frames
		}
		s.uses(s.main, lateUser(s), trace.RouteOperand)
		s.add(&trace.Binding{At: s.last(s.main), Symbol: "Field::~Field", Own: own, Bound: bound})
		s.want(t, verdict)
	}
}

func TestConcurrentExit(t *testing.T) {
	tell := func() (*story, int) {
		s := newStory()
		watchdog := s.spawn(s.fn(s.app, "watchdog"))
		s.exit(s.main)
		s.enter(s.main, trace.ExitHandler, s.fn(s.app, "flush"), noObject)
		s.exit(watchdog)
		return s, watchdog
	}
	s, watchdog := tell()
	s.run(watchdog, trace.ExitHandler, s.fn(s.app, "close_all"), noObject)
	s.crash(s.main, sigSEGV, s.in("", s.fn(s.app, "flush")))
	s.want(t, "error concurrent-exit", "watchdog", "flush", "close_all")

	s, _ = tell()
	s.want(t, "warning concurrent-exit", "flush unfinished")

	s, watchdog = tell()
	s.leave(s.main)
	s.capture(trace.CaptureExit, s.main)
	s.seen(watchdog, s.in("exit"), trace.Wait{Kind: trace.WaitFutex})
	s.want(t, "note concurrent-exit")
}

func TestCodeUnloaded(t *testing.T) {
	tell := func() (s *story, worker int, release, loop *trace.Location) {
		s = newStory()
		lib := s.load("libcache.so")
		release, loop, worker = s.fn(lib, "cache_release"), s.fn(lib, "refresh"), s.spawn(s.fn(s.app, "io_loop"))
		s.add(&trace.ThreadName{At: s.at(worker), Name: "io"})
		s.createKey(3, s.fn(lib, "cache_init"), s.global(lib, "cache_key"), release)
		s.unload(lib)
		return s, worker, release, loop
	}
	s, worker, release, _ := tell()
	s.join(s.main, worker)
	s.enterKey(worker, 3, 1, release, 1<<20)
	s.crash(worker, sigSEGV, &trace.Stack{Locations: []*trace.Location{release}})
	s.seen(s.main, s.in("pthread_join", s.fn(s.app, "main")), trace.Wait{Kind: trace.WaitJoin, Owner: worker})
	f := s.want(t, "error code-unloaded",
		`The destructor of pthread key 3, cache_release (libcache.so, libcache.so.c:101), was called on thread 2 "io" (io_loop) 4.0 ms after libcache.so was unmapped.`,
		"cache_init created key 3\nunload_plugin called dlclose(libcache.so)\nio_loop returned, holding a value for key 3")
	if want := `main was blocked joining thread 2 "io" (app.c:105).`; f.Meanwhile != want || f.Confidence != trace.Proven {
		t.Errorf("got %v and %q, want proven and %q", f.Confidence, f.Meanwhile, want)
	}

	s, worker, _, loop := tell()
	s.crash(worker, sigSEGV, s.in("", loop))
	s.want(t, "error code-unloaded", "was still in refresh", "io_loop")

	s, worker, _, loop = tell()
	s.capture(trace.CaptureExit, s.main)
	s.seen(worker, s.in("nanosleep", loop), trace.Wait{Kind: trace.WaitSleep})
	s.want(t, "warning code-unloaded", "would have crashed on waking")

	s, worker, _, _ = tell()
	s.capture(trace.CaptureExit, s.main)
	s.seen(worker, s.in("read"), trace.Wait{Kind: trace.WaitSyscall})
	s.add(&trace.KeyValue{At: s.last(worker), Key: 3})
	s.want(t, "warning code-unloaded", "cache_release")

	s, _, _, _ = tell()
	s.want(t, "note code-unloaded", "cache_key")
}
