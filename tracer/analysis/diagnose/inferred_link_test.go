package diagnose

import (
	"testing"

	"github.com/ortrace/ortrace/tracer/trace"
)

func TestHarmThroughAPointer(t *testing.T) {
	const clears = trace.AccessFree | trace.AccessWrite | trace.AccessClear
	for _, c := range []struct {
		name            string
		access          trace.Access
		null, free, ptr bool
		verdict, says   string
	}{
		{"cleared", clears, true, false, true, "error static-order", "is inferred"},
		{"left dangling", trace.AccessFree, false, true, true, "error static-order", "is inferred"},
		{"still set and in use", trace.AccessFree, false, false, true, "error crash-in-teardown", "Nothing ties"},
		{"only called directly", clears, true, false, false, "error crash-in-teardown", "may have run before"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newStory()
			lateUser(s)
			release := &trace.Release{At: s.last(s.main), Data: s.global(s.app, "device"), Function: s.fn(s.app, "close_device"), Access: c.access, Null: c.null}
			if c.ptr {
				release.Handler = s.fn(s.app, "Logger::~Logger")
			}
			if s.add(release); c.free {
				s.add(&trace.Dangling{At: s.last(s.main)})
			}
			s.want(t, c.verdict, c.says)
		})
	}
}

func TestCrashInAFreeBlock(t *testing.T) {
	s := newStory()
	logger := lateUser(s)
	s.add(&trace.Dangling{At: s.last(s.main), Function: s.fn(s.app, "Logger::~Logger"), Object: logger.Addr, Traced: true})
	s.want(t, "error static-order", "memory that belonged to logger")

	s = newStory()
	lateUser(s)
	s.add(&trace.Dangling{At: s.last(s.main)})
	s.want(t, "error crash-in-teardown", "a block of the heap that had been freed")
}

func TestNextBlockIsNotTheFreedOne(t *testing.T) {
	const block = 0x7000_0000
	for floor, verdict := range map[uint64]string{0: "error static-order", block + 32: "error crash-in-teardown"} {
		s := newStory()
		lateUser(s)
		s.effect(s.fn(s.app, "Logger::~Logger"), 0, trace.Touch{Data: s.global(s.app, "lines"), Access: trace.AccessFree, Value: block})
		s.add(&trace.Use{At: s.last(s.main), Data: trace.Pointer{Addr: block + 40}, Floor: floor})
		s.want(t, verdict)
	}
}

func TestLambdasAndNestedDefaults(t *testing.T) {
	const text = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"
	for name, want := range map[string]string{
		"main::{lambda()#1}::_FUN": "main::{lambda}",
		"main::$_0::operator()":    "main::{lambda}",
		"std::map<" + text + ", int, std::less<" + text + " >, std::allocator<std::pair<" + text + " const, int> > >": "std::map<std::string, int>",
	} {
		if got := short(name); got != want {
			t.Errorf("short(%q) = %q, want %q", name, got, want)
		}
	}
}
