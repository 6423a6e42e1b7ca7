// Package quarantine holds the library that --prove preloads into a program, and reads what that
// library remembers. It is internal to ortrace and may change in any release.
//
// The source is in src, where quarantine.c explains the method. After changing
// it, run "go generate ./tracer/internal/quarantine", which needs clang-14.
package quarantine

//go:generate clang-14 -O2 -Wall -Werror -fPIC -shared -nostdlib -fno-builtin -fno-ident -fvisibility=hidden -fno-omit-frame-pointer -fno-stack-protector -ftls-model=initial-exec -Wl,-soname,libortrace-quarantine.so,-z,now,--build-id=none,--no-as-needed,-x -l:libdl.so.2 src/quarantine.c -o quarantine.so

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
)

//go:embed quarantine.so
var library []byte

const (
	// Name is the library's file name and soname.
	Name = "libortrace-quarantine.so"
	// State is the symbol of what the library remembers.
	State = "ortrace_state"
)

// Install writes the library into a new temporary directory and returns its path.
// With spare, it only sets freed blocks aside, so that using them does no harm.
func Install(spare bool) (string, error) {
	dir, err := os.MkdirTemp("", "ortrace-")
	if err != nil {
		return "", err
	}
	path, content := filepath.Join(dir, Name), library
	if spare {
		content = bytes.Replace(library, []byte("ortrace spares: n"), []byte("ortrace spares: y"), 1)
	}
	// The modes are set whatever the umask, since the command may run as another user.
	if err := errors.Join(os.WriteFile(path, content, 0o600), os.Chmod(path, 0o644), os.Chmod(dir, 0o755)); err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return filepath.Abs(path)
}

// These mirror state.h.
const (
	guardedCount  = 1 << 14
	poisonedCount = 1 << 17
	deepBytes     = 64 << 20
	shallowBytes  = 32 << 20
	deepCopy      = 8192

	poison      = 0xffffa00000040000
	numberShift = 20
	numberBits  = 24

	recordSize = 112
	guardedAt  = 24
	poisonedAt = guardedAt + guardedCount*recordSize
	deepAt     = poisonedAt + poisonedCount*recordSize
	shallowAt  = deepAt + deepBytes + deepCopy
)

type header struct{ Again, DeepHead, ShallowHead uint64 }

type record struct {
	Block, Time, Thread uint64
	PC, SP, FP          uint64
	Kept                [5]uint64
	Stack               uint64
	Size, Number        uint32
	StackSize, Deep     uint32
}

// Free is a block that the library is holding back.
type Free struct {
	Block, Size uint64
	// Time is on CLOCK_MONOTONIC, and Thread is the thread pointer.
	Time   int64
	Thread uint64
	// Again reports that the process stopped in a second free of the block.
	Again bool
	// Regs are those of the caller of free, whose program counter is the return address.
	Regs arch.Regs
	// Stack is read by address. It holds only the top, or nothing if newer frees have taken its room.
	Stack io.ReaderAt
}

// Heap is the library's state in a process that is held.
type Heap struct {
	memory io.ReaderAt
	state  uint64
	header header
	// records has those of guarded blocks, and then those of poisoned ones.
	records []record
}

// Read reads the state at an address.
func Read(memory io.ReaderAt, state uint64) (*Heap, error) {
	h := &Heap{memory: memory, state: state, records: make([]record, guardedCount+poisonedCount)}
	data := make([]byte, deepAt)
	if _, err := memory.ReadAt(data, int64(state)); err != nil {
		return nil, err
	}
	if _, err := binary.Decode(data, binary.LittleEndian, &h.header); err != nil {
		return nil, err
	}
	_, err := binary.Decode(data[guardedAt:], binary.LittleEndian, h.records)
	return h, err
}

// Find returns the freed block that an address is in, or that it was read from as poison. It returns nil if there is none.
func (h *Heap) Find(addr uint64) *Free {
	if addr>>(numberShift+numberBits) == poison>>(numberShift+numberBits) {
		number := uint32(addr >> numberShift % (1 << numberBits))
		if r := &h.records[guardedCount+number%poisonedCount]; r.freed() && r.Number == number {
			return h.free(r)
		}
		return nil
	}
	for i := range h.records {
		r := &h.records[i]
		// A guarded block has no neighbour, and even an empty one is read by libc's string functions, in aligned pieces.
		var margin uint64
		if i < guardedCount {
			margin = 64
		}
		if r.freed() && addr-(r.Block-margin) < uint64(r.Size)+2*margin {
			return h.free(r)
		}
	}
	return nil
}

func (r *record) freed() bool { return r.Block != 0 && r.Time != 0 }

func (h *Heap) free(r *record) *Free {
	f := &Free{Block: r.Block, Size: uint64(r.Size), Time: int64(r.Time), Thread: r.Thread, Again: h.header.Again == r.Block}
	a := arch.Host()
	f.Regs.Set(a.PC, r.PC)
	f.Regs.Set(a.SP, r.SP)
	f.Regs.Set(a.FP, r.FP)
	kept := slices.DeleteFunc(slices.Clone(a.CalleeSaved), func(reg arch.Reg) bool { return reg == a.FP })
	for i, value := range r.Kept {
		f.Regs.Set(kept[i], value)
	}
	ring, size, head := uint64(shallowAt), uint64(shallowBytes), h.header.ShallowHead
	if r.Deep != 0 {
		ring, size, head = deepAt, deepBytes, h.header.DeepHead
	}
	top := &stack{start: r.SP}
	if head-r.Stack <= size {
		top.data = make([]byte, min(r.StackSize, deepCopy))
		n, _ := h.memory.ReadAt(top.data, int64(h.state+ring+r.Stack%size))
		top.data = top.data[:n]
	}
	f.Stack = top
	return f
}

type stack struct {
	start uint64
	data  []byte
}

func (s *stack) ReadAt(b []byte, addr int64) (int, error) {
	return bytes.NewReader(s.data).ReadAt(b, addr-int64(s.start))
}
