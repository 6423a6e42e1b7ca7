//go:build linux

package tracer

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/internal/quarantine"
	"github.com/ortrace/ortrace/tracer/internal/record"
	"golang.org/x/sys/unix"
)

// Observation has [Run] watch the command's memory, which changes the command: a library is preloaded that
// makes a use of freed memory fault, and addresses are not randomised. The trace then has a [trace.Harm] for
// a thread that fails on a freed block or on a watched cell. It uses Ptrace.
type Observation struct {
	Frees Frees
	// Cells are watched for writes. Only the first four are.
	Cells []Cell
	// Notice is the Signature of a [trace.Harm] from an earlier observing run, or 0. Such frees stop their
	// thread, so that its whole stack is read. That takes the last watchpoint, and binds all symbols at the start.
	Notice uint32
}

// Frees is what becomes of freed blocks in an observing run.
type Frees uint8

// The ways to treat a freed block.
const (
	// FreesFault makes a use of the block fault.
	FreesFault Frees = iota
	// FreesSpared sets it aside unchanged, so that using it does no harm.
	FreesSpared
	// FreesSanitized leaves it to the program's sanitizer, which is asked for whole stacks. No library is preloaded.
	FreesSanitized
)

// Cell is memory to watch, in every process that loads the file at Path. A [trace.Origin] tells of one.
type Cell struct {
	Path string
	// Addr is an address in that file. If Absolute, it is a run-time address from an earlier observing run.
	Addr     uint64
	Absolute bool
	// Size is in bytes, and at most 8.
	Size int
}

// prepare gives a command the library. The function that it returns is to be called on the same
// goroutine, after the run.
func (o *Observation) prepare(cmd *Command) (undo func(), err error) {
	if o.Frees == FreesSanitized {
		cmd.Env = prepend(cmd.Env, "ASAN_OPTIONS", "fast_unwind_on_malloc=0")
		return fixAddresses(), nil
	}
	library, err := quarantine.Install(o.Frees == FreesSpared, o.Notice)
	if err != nil {
		return nil, fmt.Errorf("cannot write the library to preload: %w", err)
	}
	cmd.Env = prepend(cmd.Env, "LD_PRELOAD", library)
	// Python and GLib keep small blocks to themselves unless they are told not to.
	cmd.Env = append(unset(cmd.Env, "PYTHONMALLOC"), "PYTHONMALLOC=malloc")
	cmd.Env = prepend(cmd.Env, "G_SLICE", "always-malloc")
	// Python orders its sets, and so its allocations, by a seed that is otherwise random.
	if len(unset(cmd.Env, "PYTHONHASHSEED")) == len(cmd.Env) {
		cmd.Env = append(cmd.Env, "PYTHONHASHSEED=0")
	}
	if o.Notice != 0 {
		// Binding a symbol on its first call overwrites the traces of a function that jumped to free.
		cmd.Env = append(unset(cmd.Env, "LD_BIND_NOW"), "LD_BIND_NOW=1")
	}
	restore := fixAddresses()
	return func() { restore(); os.RemoveAll(filepath.Dir(library)) }, nil
}

func (o *Observation) request() *record.Observation {
	request := &record.Observation{Frees: o.Frees != FreesSanitized, Cells: make([]record.Cell, len(o.Cells))}
	request.Notice = o.Notice
	for i, cell := range o.Cells {
		request.Cells[i] = record.Cell(cell)
	}
	return request
}

func unset(env []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(v string) bool { return strings.HasPrefix(v, name+"=") })
}

// prepend puts an item at the front of a variable that holds a list.
func prepend(env []string, name, item string) []string {
	for _, v := range env {
		if old, ok := strings.CutPrefix(v, name+"="); ok && old != "" {
			item += ":" + old
		}
	}
	return append(unset(env, name), name+"="+item)
}

// fixAddresses turns off address randomisation for the processes that this goroutine starts, and for theirs.
// Where a seccomp profile refuses, a cell outside a module is just not found at its old address.
func fixAddresses() (restore func()) {
	const query, noRandomize = 0xffffffff, 0x0040000
	runtime.LockOSThread()
	old, _, _ := unix.RawSyscall(unix.SYS_PERSONALITY, query, 0, 0)
	_, _, _ = unix.RawSyscall(unix.SYS_PERSONALITY, old|noRandomize, 0, 0)
	return func() {
		_, _, _ = unix.RawSyscall(unix.SYS_PERSONALITY, old, 0, 0)
		runtime.UnlockOSThread()
	}
}
