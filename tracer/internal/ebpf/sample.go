package ebpf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"golang.org/x/sys/unix"
)

// A running thread is sampled by a perf event on its own processor time, which copies its registers and the top of
// its stack. That neither stops it nor needs ptrace, which a leak check may be using at this very moment.
const (
	sampledStack = 32 << 10
	clockBuffer  = 256 << 10
	maxClocks    = 64
	// A clock is closed once its thread has not been asked for in this many periods.
	clockPatience = 32
)

// clock is the perf event of one thread.
type clock struct {
	backend.Running
	fd     int
	memory []byte
	asked  time.Time
}

// Sample implements backend.Backend. The clocks are opened outside the loop: the first takes the kernel milliseconds.
func (b *Backend) Sample(sink backend.SampleSink) {
	clocks, record := map[int]*clock{}, make([]byte, 0, 2*sampledStack)
	closeClocks := func(which func(*clock) bool) {
		for tid, c := range clocks {
			if which(c) {
				c.close()
				delete(clocks, tid)
			}
		}
	}
	defer closeClocks(func(*clock) bool { return true })
	for sink.Await() {
		var running []backend.Running
		var more bool
		b.loop.Do(func() {
			for _, c := range clocks {
				c.read(record, sink)
			}
			b.catchUp()
			running, more = sink.Round()
		})
		for _, r := range running {
			if c := clocks[r.TID]; c != nil && r.Period < 2*c.Period && c.Period < 2*r.Period {
				c.asked = time.Now()
				continue
			}
			closeClocks(func(c *clock) bool { return c.TID == r.TID })
			if len(clocks) == maxClocks {
				continue
			}
			if c, err := openClock(r); err == nil {
				clocks[r.TID] = c
			} else if !errors.Is(err, unix.ESRCH) {
				b.loop.Do(func() { sink.Unsampled(backend.At{Time: backend.Now(), PID: r.PID}, err) })
			}
		}
		closeClocks(func(c *clock) bool { return !more || time.Since(c.asked) > clockPatience*c.Period })
	}
}

func openClock(r backend.Running) (*clock, error) {
	attr := unix.PerfEventAttr{
		Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_CPU_CLOCK,
		Size:   uint32(unsafe.Sizeof(unix.PerfEventAttr{})),
		Sample: uint64(r.Period), Bits: unix.PerfBitUseClockID, Clockid: unix.CLOCK_MONOTONIC,
		Sample_type:      unix.PERF_SAMPLE_TIME | unix.PERF_SAMPLE_REGS_USER | unix.PERF_SAMPLE_STACK_USER,
		Sample_regs_user: perfRegisters, Sample_stack_user: sampledStack,
	}
	fd, err := unix.PerfEventOpen(&attr, r.TID, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("perf_event_open is refused (%w); --backend ptrace does without it", err)
	}
	memory, err := unix.Mmap(fd, 0, os.Getpagesize()+clockBuffer, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("perf's buffer cannot be mapped (%w); raise ulimit -l", err)
	}
	return &clock{r, fd, memory, time.Now()}, nil
}

// read empties the clock's buffer. Room holds one record at a time, as those wrap around.
func (c *clock) read(room []byte, sink backend.SampleSink) {
	header, data := (*unix.PerfEventMmapPage)(unsafe.Pointer(&c.memory[0])), c.memory[os.Getpagesize():]
	head := atomic.LoadUint64(&header.Data_head)
	for at := header.Data_tail; at < head; {
		rest := data[at%clockBuffer:]
		kind, size := binary.NativeEndian.Uint32(rest), int(binary.NativeEndian.Uint16(rest[6:]))
		first := min(size, len(rest))
		if kind == unix.PERF_RECORD_SAMPLE {
			c.deliver(append(append(room[:0], rest[:first]...), data[:size-first]...), sink)
		}
		at += uint64(size)
	}
	atomic.StoreUint64(&header.Data_tail, head)
}

// deliver decodes a sample: its header, the time, the registers after their ABI, and the stack between two lengths.
func (c *clock) deliver(record []byte, sink backend.SampleSink) {
	word := func() uint64 {
		value := binary.NativeEndian.Uint64(record)
		record = record[8:]
		return value
	}
	word()
	now, abi := int64(word()), word()
	if abi == unix.PERF_SAMPLE_REGS_ABI_NONE {
		return
	}
	var regs registers
	for _, index := range perfWords {
		regs[index] = word()
	}
	room := word()
	if room == 0 {
		return
	}
	copied := &stack{start: regs[sp], bytes: record[:binary.NativeEndian.Uint64(record[room:])]}
	compat := abi == unix.PERF_SAMPLE_REGS_ABI_32
	seen := backend.Thread{TID: c.TID, Regs: regs.dwarf(compat), Stack: copied, Syscall: -1}
	sink.Sample(now, c.PID, &seen, false)
}

func (c *clock) close() {
	_ = unix.Munmap(c.memory)
	_ = unix.Close(c.fd)
}
