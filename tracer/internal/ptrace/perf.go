package ptrace

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// perf reads the kernel's records of context switches and thread names. There is
// one ring for each processor, and new threads inherit their creator's events, so
// neither descriptors nor locked memory grow with the number of threads.
type perf struct {
	rings  []*ring
	events []int
	// filling is signalled when a ring should be read soon.
	filling chan struct{}
	// reading is kept for its capacity.
	reading []*ring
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
	p := &perf{filling: make(chan struct{}, 1)}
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
		r, err := mapRing(fd, cpu)
		if err != nil {
			_ = unix.Close(fd)
			p.close()
			return nil, fmt.Errorf("perf's buffers cannot be mapped (%w): raise kernel.perf_event_mlock_kb or ulimit -l", err)
		}
		p.rings = append(p.rings, r)
		go r.watch(p.filling)
	}
}

// follow records the given threads and all that they start.
func (p *perf) follow(tids []int) error {
	p.closeSpent()
	if len(p.events)+len(tids)*len(p.rings) > maxEvents {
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

// closeSpent closes the events that the kernel has hung up, as it does once a thread and all its heirs have ended.
func (p *perf) closeSpent() {
	polled := make([]unix.PollFd, len(p.events))
	for i, fd := range p.events {
		polled[i].Fd = int32(fd)
	}
	_, _ = unix.Poll(polled, 0) // After a failure they all stay.
	p.events = p.events[:0]
	for _, event := range polled {
		if event.Revents&unix.POLLHUP != 0 {
			_ = unix.Close(int(event.Fd))
		} else {
			p.events = append(p.events, int(event.Fd))
		}
	}
}

// read merges the rings' records that were made until a time. Later ones wait,
// as an earlier record of the same thread may not yet have shown in another ring.
func (p *perf) read(until int64, each func(*record)) {
	reading := p.reading[:0]
	for _, r := range p.rings {
		if r.rewind(until) {
			reading = append(reading, r)
		}
	}
	p.reading = reading
	for len(reading) > 0 {
		first := 0
		for i, r := range reading {
			if r.next.time < reading[first].next.time {
				first = i
			}
		}
		each(&reading[first].next)
		if !reading[first].advance(until) {
			reading = slices.Delete(reading, first, first+1)
		}
	}
}

func (p *perf) close() {
	for _, r := range p.rings {
		r.close()
	}
	for _, fd := range p.events {
		_ = unix.Close(fd)
	}
}
