package ptrace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// perf reads the kernel's records of context switches and thread names. There is
// one ring for each processor, and new threads inherit their creator's events, so
// neither descriptors nor locked memory grow with the number of threads.
type perf struct {
	rings  []*ring
	events []int
}

type ring struct {
	cpu, fd int
	memory  []byte
	header  *unix.PerfEventMmapPage
	data    []byte
}

// record is a context switch, a new name or a loss.
type record struct {
	kind uint32
	misc uint16
	tid  int
	time int64
	name string
	lost int
}

// maxEvents bounds the descriptors of an attach, which needs one for each thread and processor.
const maxEvents = 4096

func openEvent(tid, cpu int, bits uint64) (int, error) {
	attr := unix.PerfEventAttr{
		Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_DUMMY, Size: uint32(unsafe.Sizeof(unix.PerfEventAttr{})),
		Sample_type: unix.PERF_SAMPLE_TID | unix.PERF_SAMPLE_TIME, Clockid: unix.CLOCK_MONOTONIC,
		Bits: bits | unix.PerfBitExcludeKernel | unix.PerfBitExcludeHv | unix.PerfBitSampleIDAll | unix.PerfBitUseClockID,
	}
	return unix.PerfEventOpen(&attr, tid, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
}

// PerfAvailable returns why thread states cannot come from perf, or nil.
func PerfAvailable() error {
	p, err := openPerf()
	if err == nil {
		p.close()
	}
	return err
}

// WakePerf has the kernel turn its perf hooks on, for any process, for the next second.
// That takes about as long as starting another process does.
func WakePerf() {
	if fd, err := openEvent(0, -1, unix.PerfBitDisabled); err == nil {
		_ = unix.Close(fd)
	}
}

// openPerf maps the rings. They belong to idle events on ortrace itself, so that they need no target yet.
func openPerf() (*perf, error) {
	p := &perf{}
	for cpu := 0; ; cpu++ {
		fd, err := openEvent(unix.Getpid(), cpu, unix.PerfBitDisabled)
		switch {
		case errors.Is(err, unix.ENODEV) && cpu < maxEvents: // It is offline.
			continue
		case errors.Is(err, unix.EINVAL) && len(p.rings) > 0: // It is past the last.
			return p, nil
		case err != nil:
			p.close()
			return nil, fmt.Errorf("perf_event_open is refused (%w): kernel.perf_event_paranoid is above 2, or a seccomp profile forbids it", err)
		}
		p.events = append(p.events, fd)
		r, err := mapRing(fd, cpu)
		if err != nil {
			p.close()
			return nil, fmt.Errorf("perf's buffers cannot be mapped (%w): raise kernel.perf_event_mlock_kb or ulimit -l", err)
		}
		p.rings = append(p.rings, r)
	}
}

func mapRing(fd, cpu int) (r *ring, err error) {
	// An ordinary user may lock 512 KB for each processor, which other runs of ortrace share.
	pages := 128
	if runtime.NumCPU() > 8 {
		pages = 32
	}
	for ; pages >= 8; pages /= 2 {
		var memory []byte
		if memory, err = unix.Mmap(fd, 0, (1+pages)*pageSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err == nil {
			return &ring{cpu, fd, memory, (*unix.PerfEventMmapPage)(unsafe.Pointer(&memory[0])), memory[pageSize:]}, nil
		}
	}
	return nil, err
}

// follow records the given threads and all that they start.
func (p *perf) follow(tids []int) error {
	if len(tids)*len(p.rings) > maxEvents {
		return fmt.Errorf("%d threads are too many to give each its own perf events", len(tids))
	}
	for _, tid := range tids {
		for _, r := range p.rings {
			fd, err := openEvent(tid, r.cpu, unix.PerfBitInherit|unix.PerfBitContextSwitch|unix.PerfBitComm|unix.PerfBitCommExec)
			if errors.Is(err, unix.ESRCH) {
				break
			}
			if err == nil {
				p.events = append(p.events, fd)
				err = unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_SET_OUTPUT, r.fd)
			}
			if err != nil {
				return fmt.Errorf("perf_event_open is refused for the program (%w)", err)
			}
		}
	}
	return nil
}

// filling reports whether a ring should be read soon. Any goroutine may ask.
func (p *perf) filling() bool {
	for _, r := range p.rings {
		if atomic.LoadUint64(&r.header.Data_head)-atomic.LoadUint64(&r.header.Data_tail) > uint64(len(r.data)/8) {
			return true
		}
	}
	return false
}

// read appends the records made until a time. Later ones wait, as an earlier
// record of the same thread may not yet have shown in another ring.
func (r *ring) read(records []record, until int64) []record {
	head, tail := atomic.LoadUint64(&r.header.Data_head), r.header.Data_tail
	if head == tail {
		return records
	}
	// Records are made of aligned words, so no word wraps around.
	word := func(at uint64) uint64 { return binary.LittleEndian.Uint64(r.data[at&uint64(len(r.data)-1):]) }
	for tail < head {
		header := word(tail)
		end := tail + header>>48
		next := record{kind: uint32(header), misc: uint16(header >> 32), tid: int(word(tail+8) >> 32), time: int64(word(end-8)) &^ (clockStep - 1)}
		if next.time > until {
			break
		}
		switch next.kind {
		case unix.PERF_RECORD_COMM:
			name := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, word(tail+16)), word(tail+24))
			next.name = unix.ByteSliceToString(name)
		case unix.PERF_RECORD_LOST:
			next.lost = int(word(tail + 16))
		}
		records, tail = append(records, next), end
	}
	atomic.StoreUint64(&r.header.Data_tail, tail)
	return records
}

func (p *perf) close() {
	for _, r := range p.rings {
		_ = unix.Munmap(r.memory)
	}
	for _, fd := range p.events {
		_ = unix.Close(fd)
	}
}
