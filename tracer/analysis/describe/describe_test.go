package describe

import (
	"testing"
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

func TestWords(t *testing.T) {
	vector := "std::vector<std::pair<long, unsigned long>, std::allocator<std::pair<long, unsigned long> > >"
	libc, app := &trace.Module{System: true}, &trace.Module{Path: "app", Main: true}
	spawn := &trace.Stack{Locations: []*trace.Location{
		{Module: libc},
		{Module: app, Frames: []trace.Frame{{Function: "std::thread::thread<F>"}, {Function: "Pool::Pool", File: "/src/pool.cc", Line: 9}}},
	}}
	for _, c := range [][2]string{
		{Clip("ééééé", 5), "ééééé"},
		{Clip("éééééé", 5), "éé..."},
		{Duration(999), "999 ns"},
		{Duration(12_400), "12 µs"},
		{Duration(999_900), "1.0 ms"},
		{Duration(1500 * time.Millisecond), "1.50 s"},
		{Duration(time.Hour + time.Millisecond), "1h0m0s"},
		{Time(time.Minute + 20*time.Microsecond), "60.00002 s"},
		{Number(-123456), "-123,456"},
		{Count(1, "process") + ", " + Count(5000, "process"), "1 process, 5,000 processes"},
		{List([]string{"a", "b", "c"}, 3, 3) + "; " + List([]string{"a", "b", "c"}, 9, 2), "a, b and c; a, b and 7 more"},
		{Command([]string{"sh", "-c", "echo it's", ""}), `sh -c 'echo it'\''s' ''`},
		{Short("(anonymous namespace)::name[abi:cxx11]"), "name"},
		{Short(vector + "::~vector"), "std::vector<std::pair<...>, std::allocator<...> >::~vector"},
		{Short("std::operator<< <" + vector + vector + ">"), "std::operator<< <std::vector<...>std::vector<...>>"},
		{Short("Box<" + vector + ">::operator->"), "Box<std::vector<std::pair<...>, std::allocator<...> >>::operator->"},
		{Short("<std::sys::thread_local::Value<alloc::vec::Vec<alloc::string::String>> as core::ops::Drop>::drop"), "<std::sys::thread_local::Value<...> as core::ops::Drop>::drop"},
		{Brief("runtime::concurrency::Pool<a::b>::PerThread::~PerThread"), "Pool<a::b>::PerThread::~PerThread"},
		{Brief("a::b::c") + Brief(" LongerThanAnyColumnThatAReportWouldEverHave::f"), "a::b::c LongerThanAnyColumnThatAReportWouldEverHave::f"},
		{Brief("ns::ThirtyLettersInTheNameOfAClass::~ThirtyLettersInTheNameOfAClass"), "~ThirtyLettersInTheNameOfAClass"},
		{Site(spawn), "Pool::Pool (pool.cc:9)"},
		{Routine(&trace.Location{Module: libc}, spawn), "started in Pool::Pool"},
		{Site(nil) + Routine(nil, nil), ""},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
