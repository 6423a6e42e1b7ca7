//go:build linux && cgo

package core

// #include "layer.h"
import "C"

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"time"
	"unsafe"
)

// ThreadOptions mirrors thread.Options.
type ThreadOptions struct {
	Name      string
	StackSize int
	CPUs      []int
	Spawn     func(run func()) (join func(), err error)
}

// PoolOptions mirrors pool.Options.
type PoolOptions struct {
	Name    string
	Workers int
	Spin    time.Duration
	Thread  ThreadOptions
}

// A construction holds what C needs of some options for the length of one call.
type construction struct {
	pins   runtime.Pinner
	spawns []handle
	err    error // of an option that C cannot express, or of a Spawn hook
}

// finish makes the call, unless an option was bad, and then lets go of the options.
func (c *construction) finish(caller uintptr, f func() C.ortrace_status) error {
	defer func() {
		c.pins.Unpin()
		for _, h := range c.spawns {
			handles.Delete(h)
		}
	}()
	if c.err != nil {
		return c.err
	}
	err := call(caller, ErrReleased, f)
	if c.err != nil {
		return fmt.Errorf("%w: %w", err, c.err)
	}
	return err
}

func (c *construction) name(name string) *C.char {
	if strings.ContainsRune(name, 0) {
		c.err = fmt.Errorf("%w: the name %q contains a NUL byte", ErrInvalid, name)
	}
	text := &append([]byte(name), 0)[0]
	c.pins.Pin(text)
	return (*C.char)(unsafe.Pointer(text))
}

// narrow keeps a number that is out of range from wrapping into it.
func narrow[T int | time.Duration](n T) C.int {
	return C.int(min(max(n, math.MinInt32), math.MaxInt32))
}

func (c *construction) thread(o ThreadOptions) C.ortrace_thread_options {
	out := C.ortrace_thread_options{name: c.name(o.Name), stack_size: C.size_t(o.StackSize)}
	if len(o.CPUs) > 0 {
		cpus := make([]C.int, len(o.CPUs))
		for i, cpu := range o.CPUs {
			cpus[i] = narrow(cpu)
		}
		c.pins.Pin(&cpus[0])
		out.cpus, out.cpu_count = &cpus[0], C.size_t(len(cpus))
	}
	if o.Spawn != nil {
		h := newHandle(&spawn{o.Spawn, c})
		c.spawns = append(c.spawns, h)
		c.pins.Pin(&h)
		out.context = unsafe.Pointer(&h)
		C.otr_go_set_hooks(&out)
	}
	return out
}

func (c *construction) pools(options ...PoolOptions) (*C.ortrace_pool_options, C.size_t) {
	var out []C.ortrace_pool_options
	for _, o := range options {
		spin := narrow(o.Spin / time.Microsecond)
		if spin == 0 {
			spin = C.int(min(max(o.Spin, -1), 1)) // less than a microsecond is not the default
		}
		out = append(out, C.ortrace_pool_options{
			name: c.name(o.Name), workers: narrow(o.Workers), spin_us: spin, thread: c.thread(o.Thread),
		})
	}
	return unsafe.SliceData(out), C.size_t(len(out))
}

type spawn struct {
	hook func(run func()) (join func(), err error)
	in   *construction
}

// ortraceSpawn is the create hook. It returns the handle of a function that joins the thread.
//
//export ortraceSpawn
func ortraceSpawn(h C.uintptr_t, run C.otr_go_function, arg unsafe.Pointer) C.uintptr_t {
	s, _ := lookUp[*spawn](h)
	returned := make(chan struct{})
	join, err := s.hook(func() {
		C.otr_go_call(run, arg)
		close(returned)
	})
	if err != nil {
		s.in.err = err
		return 0
	}
	return newHandle(func() {
		if join != nil {
			join()
		}
		<-returned
	})
}

//export ortraceProcessors
func ortraceProcessors() C.int { return C.int(runtime.GOMAXPROCS(0)) }
