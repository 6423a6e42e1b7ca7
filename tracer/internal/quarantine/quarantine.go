// Package quarantine holds the library that --prove preloads into a program, and reads what that
// library remembers. It is internal to ortrace and may change in any release.
//
// The source is in src, where quarantine.c explains the method. After changing
// it, run "go generate ./tracer/internal/quarantine", which needs clang-14,
// binutils-aarch64-linux-gnu and libc6-dev-arm64-cross.
package quarantine

//go:generate -command compile clang-14 -O2 -Wall -Werror -fPIC -shared -nostdlib -fno-builtin -fno-ident -fvisibility=hidden -fno-omit-frame-pointer -fno-stack-protector -ftls-model=initial-exec -Wl,-soname,libortrace-quarantine.so,-z,now,--build-id=none,--no-as-needed,-x -l:libdl.so.2 src/quarantine.c
//go:generate compile --target=x86_64-linux-gnu -o quarantine_amd64.so
//go:generate compile --target=aarch64-linux-gnu -mno-outline-atomics -isystem /usr/aarch64-linux-gnu/include -L/usr/aarch64-linux-gnu/lib -o quarantine_arm64.so

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
)

const (
	// Name is the library's file name and soname.
	Name = "libortrace-quarantine.so"
	// State is the symbol of what the library remembers.
	State = "ortrace_state"
	// Noticed is the offset in that of the word which is written after each free with the signature given to [Install].
	Noticed = 8
)

// Install writes the library into a new temporary directory and returns its path.
// With spare, it only sets freed blocks aside, so that using them does no harm.
// The signature is that of a [Free] in an earlier run, or 0.
func Install(spare bool, signature uint32) (string, error) {
	dir, err := os.MkdirTemp("", "ortrace-")
	if err != nil {
		return "", err
	}
	const label = "ortrace notices:"
	path, wanted := filepath.Join(dir, Name), binary.LittleEndian.AppendUint32([]byte(label), signature)
	content := bytes.Replace(library, []byte(label+"\x00\x00\x00\x00"), wanted, 1)
	if spare {
		content = bytes.Replace(content, []byte("ortrace spares: n"), []byte("ortrace spares: y"), 1)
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
	deepBytes     = 32 << 20
	shallowBytes  = 16 << 20
	deepCopy      = 8192
	birthCopy     = 768
	unmappedCount = 256
	freeingCount  = 256

	// Below is how many bytes of the stack under its caller's a [Free] may hold.
	Below = 144

	poison      = 0xffffa00000040000
	numberShift = 20
	numberBits  = 24

	recordSize  = 112
	birthSize   = 40 + birthCopy
	recordsAt   = 32 + freeingCount*64
	recordCount = guardedCount + poisonedCount + unmappedCount
	birthsAt    = recordsAt + recordCount*recordSize
	deepAt      = birthsAt + guardedCount*birthSize
	shallowAt   = deepAt + deepBytes + deepCopy
)

type header struct {
	Again, Noticed, DeepHead, ShallowHead uint64
	Freeing                               [freeingCount]struct {
		Thread, Pointer uint64
		_               [6]uint64
	}
}

type birth struct {
	Time, PC, SP, FP, StackSize uint64
	Stack                       [birthCopy]byte
}

type record struct {
	Block, Time, Thread uint64
	PC, SP, FP          uint64
	Kept                [5]uint64
	Stack               uint64
	Size, Number        uint32
	StackSize, Deep     uint16
	Signature           uint32
}

// Free is a block that the library is holding back.
type Free struct {
	Block, Size uint64
	// Thread is the thread pointer.
	Thread uint64
	// Again reports that the process stopped in a second free of the block.
	Again bool
	// Unmapped reports a range that was given to munmap. Nothing holds that back, so it may have been in use again since.
	Unmapped bool
	// Signature is the same for this free in another run, and for few others.
	Signature uint32
	Call
	// Birth is the call that allocated the block, or nil.
	Birth *Call
}

// Call is a call of the library.
type Call struct {
	// Time is on CLOCK_MONOTONIC.
	Time int64
	// Regs are those of the caller, whose program counter is the return address.
	Regs arch.Regs
	// Stack is read by address. It holds only the top, or nothing if newer frees have taken its room.
	Stack io.ReaderAt
}

func newCall(time, pc, sp, fp uint64, top *stack) Call {
	c, a := Call{Time: int64(time), Stack: top}, arch.Host()
	c.Regs.Set(a.PC, pc)
	c.Regs.Set(a.SP, sp)
	c.Regs.Set(a.FP, fp)
	return c
}

// Heap is the library's state in a process that is held.
type Heap struct {
	memory io.ReaderAt
	state  uint64
	header header
	// records has those of guarded blocks, then those of poisoned ones, and then those of unmapped ranges.
	records []record
}

// Read reads the state at an address.
func Read(memory io.ReaderAt, state uint64) (*Heap, error) {
	h := &Heap{memory: memory, state: state, records: make([]record, recordCount)}
	data := make([]byte, birthsAt)
	if _, err := memory.ReadAt(data, int64(state)); err != nil {
		return nil, err
	}
	if _, err := binary.Decode(data, binary.LittleEndian, &h.header); err != nil {
		return nil, err
	}
	_, err := binary.Decode(data[recordsAt:], binary.LittleEndian, h.records)
	a := arch.Host()
	for i, r := range h.records {
		h.records[i].Block = a.Untagged(r.Block)
	}
	h.header.Again = a.Untagged(h.header.Again)
	return h, err
}

// Find returns the freed block that an address is in, or that it was read from as poison. It
// returns nil if there is none.
func (h *Heap) Find(addr uint64) *Free {
	if addr>>(numberShift+numberBits) == poison>>(numberShift+numberBits) {
		number := uint32(addr >> numberShift % (1 << numberBits))
		if r := &h.records[guardedCount+number%poisonedCount]; r.freed() && r.Number == number {
			return h.free(r)
		}
		return nil
	}
	for i := range h.records[:guardedCount+poisonedCount] {
		r := &h.records[i]
		// A guarded block has no neighbour, and even an empty one is read by libc's string functions, in aligned pieces.
		var margin uint64
		if i < guardedCount {
			margin = 64
		}
		if r.freed() && addr-(r.Block-margin) < uint64(r.Size)+2*margin {
			f := h.free(r)
			f.Birth = h.birth(i)
			return f
		}
	}
	return nil
}

// FindUnmapped returns the latest call of munmap that took an address away, or nil.
func (h *Heap) FindUnmapped(addr uint64) *Free {
	var latest *record
	page, unmapped := uint64(os.Getpagesize()), h.records[guardedCount+poisonedCount:]
	for i, r := range unmapped {
		if r.freed() && addr-r.Block < (uint64(r.Size)+page-1)/page*page && (latest == nil || r.Time > latest.Time) {
			latest = &unmapped[i]
		}
	}
	if latest == nil {
		return nil
	}
	f := h.free(latest)
	f.Unmapped = true
	return f
}

// Freeing returns the latest pointer that a thread gave to free, or 0 if that is no longer known.
func (h *Heap) Freeing(thread uint64) uint64 {
	for _, latest := range h.header.Freeing {
		if latest.Thread == thread {
			return arch.Host().Untagged(latest.Pointer)
		}
	}
	return 0
}

// Around returns the size and the allocation of a guarded block that has an address past its
// start. The call may be nil.
func (h *Heap) Around(addr uint64) (size uint64, birth *Call) {
	for i, r := range h.records[:guardedCount] {
		if addr > r.Block && addr-r.Block < uint64(r.Size) {
			return uint64(r.Size), h.birth(i)
		}
	}
	return 0, nil
}

func (h *Heap) birth(index int) *Call {
	var b birth
	at := io.NewSectionReader(h.memory, int64(h.state)+birthsAt+int64(index)*birthSize, birthSize)
	if index >= guardedCount || binary.Read(at, binary.LittleEndian, &b) != nil {
		return nil
	}
	return new(newCall(b.Time, b.PC, b.SP, b.FP, &stack{b.SP, b.Stack[:min(b.StackSize, birthCopy)]}))
}

func (r *record) freed() bool { return r.Block != 0 && r.Time != 0 }

func (h *Heap) free(r *record) *Free {
	ring, size, head := uint64(shallowAt), uint64(shallowBytes), h.header.ShallowHead
	top := &stack{start: r.SP}
	if r.Deep != 0 {
		ring, size, head = deepAt, deepBytes, h.header.DeepHead
		top.start -= Below
	}
	if head-r.Stack <= size {
		top.data = make([]byte, min(r.StackSize, deepCopy))
		n, _ := h.memory.ReadAt(top.data, int64(h.state+ring+r.Stack%size))
		top.data = top.data[:n]
	}
	f := &Free{
		Block: r.Block, Size: uint64(r.Size), Thread: r.Thread, Again: h.header.Again == r.Block,
		Signature: r.Signature, Call: newCall(r.Time, r.PC, r.SP, r.FP, top),
	}
	a := arch.Host()
	kept := slices.DeleteFunc(slices.Clone(a.CalleeSaved), func(reg arch.Reg) bool { return reg == a.FP })
	for i, value := range r.Kept {
		f.Regs.Set(kept[i], a.Untagged(value))
	}
	return f
}

type stack struct {
	start uint64
	data  []byte
}

func (s *stack) ReadAt(b []byte, addr int64) (int, error) {
	return bytes.NewReader(s.data).ReadAt(b, addr-int64(s.start))
}
