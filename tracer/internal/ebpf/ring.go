package ebpf

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/ortrace/ortrace/bpf"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"golang.org/x/sys/unix"
)

const (
	// The programs wake the reader only for urgent events and when the ring fills, so it also looks this often.
	readEvery = 20 * time.Millisecond
	// While only states come it dozes for this long, since on a busy machine each look preempts the program.
	dozeTime = 250 * time.Millisecond
	// blockSize and backlogLimit bound the records that have left the ring and await the Sink.
	blockSize    = 256 << 10
	backlogLimit = 64 << 20
	// readerNice keeps the reader going while thousands of threads die at once.
	readerNice = -15
)

// The framing of a record in a BPF ring buffer.
const (
	frameSize    = 8
	frameBusy    = 1 << 31
	frameDiscard = 1 << 30
)

// ring empties the kernel's ring buffer into a backlog, however slow the Sink is.
// It stands in for cilium's reader, which copies one record at a time and cannot
// wait for the records that other processors are still writing.
type ring struct {
	consumerPage, producerPages []byte
	consumer, producer          *atomic.Uint64
	// data is mapped twice in a row, so a record that wraps around reads as one piece.
	data []byte
	mask uint64

	epoll, stop int
	control     *bpf.RawControl
	doze        time.Duration
	// ready is signalled after each look at the ring.
	ready chan struct{}
	done  chan struct{}

	mu      sync.Mutex
	blocks  int // the most that the backlog may have
	backlog [][]byte
	spare   [][]byte
}

func newRing(fd, size int, control *bpf.RawControl, o options) (*ring, error) {
	r := &ring{
		mask: uint64(size - 1), control: control, doze: cmp.Or(o.doze, dozeTime), blocks: cmp.Or(o.backlog, backlogLimit/blockSize),
		ready: make(chan struct{}, 1), done: make(chan struct{}),
	}
	page := os.Getpagesize()
	var errs [6]error
	r.consumerPage, errs[0] = unix.Mmap(fd, 0, page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	r.producerPages, errs[1] = unix.Mmap(fd, int64(page), page+2*size, unix.PROT_READ, unix.MAP_SHARED)
	r.epoll, errs[2] = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	r.stop, errs[3] = unix.Eventfd(0, unix.EFD_CLOEXEC)
	// Edge-triggered, because a ring is readable as soon as it holds one record.
	errs[4] = unix.EpollCtl(r.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: int32(fd)})
	errs[5] = unix.EpollCtl(r.epoll, unix.EPOLL_CTL_ADD, r.stop, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(r.stop)})
	for _, err := range errs {
		if err != nil {
			_ = r.free()
			return nil, fmt.Errorf("cannot map the BPF ring buffer: %w", err)
		}
	}
	r.consumer = (*atomic.Uint64)(unsafe.Pointer(&r.consumerPage[0]))
	r.producer = (*atomic.Uint64)(unsafe.Pointer(&r.producerPages[0]))
	r.data = r.producerPages[page:]
	go r.read()
	return r, nil
}

// read never unlocks its thread, whose priority must not pass to other goroutines.
func (r *ring) read() {
	defer close(r.done)
	runtime.LockOSThread()
	if tid := unix.Gettid(); tid != unix.Getpid() {
		_ = unix.Setpriority(unix.PRIO_PROCESS, tid, readerNice) // It needs CAP_SYS_NICE, and only helps.
	}
	var event unix.EpollEvent
	for pause := readEvery; ; {
		n, _ := tracee.SleepIn(unix.SYS_EPOLL_PWAIT, uintptr(r.epoll), uintptr(unsafe.Pointer(&event)), 1, uintptr(pause.Milliseconds()))
		if n > 0 && int(event.Fd) == r.stop {
			return
		}
		pause = r.nextPause()
		r.mu.Lock()
		r.copyOut(r.producer.Load())
		r.mu.Unlock()
		select {
		case r.ready <- struct{}{}:
		default:
		}
	}
}

// nextPause comes before a look, so that an event is either found by it or wakes the reader.
func (r *ring) nextPause() time.Duration {
	if atomic.SwapUint32(&r.control.Stirred, 0) != 0 {
		atomic.StoreUint32(&r.control.Dozing, 0)
		return readEvery
	}
	atomic.StoreUint32(&r.control.Dozing, 1)
	return r.doze
}

// copyOut moves finished records before the position end to the backlog, until that is full.
func (r *ring) copyOut(end uint64) {
	for start := r.consumer.Load(); start < end; {
		if len(r.backlog) == 0 || blockSize-len(r.backlog[len(r.backlog)-1]) < maxRecord {
			if len(r.backlog) >= r.blocks {
				return
			}
			r.backlog = append(r.backlog, r.newBlock())
		}
		block := &r.backlog[len(r.backlog)-1]
		pos := start
		for pos < end && len(*block)+int(pos-start) <= blockSize-maxRecord {
			frame := (*atomic.Uint32)(unsafe.Pointer(&r.data[pos&r.mask])).Load()
			if frame&frameBusy != 0 {
				end = pos
				break
			}
			pos += uint64(framed(frame))
		}
		*block = append(*block, r.data[start&r.mask:][:pos-start]...)
		r.consumer.Store(pos)
		start = pos
	}
}

func framed(frame uint32) int { return frameSize + int(frame&^frameDiscard+7)&^7 }

func (r *ring) newBlock() []byte {
	if n := len(r.spare); n > 0 {
		block := r.spare[n-1]
		r.spare = r.spare[:n-1]
		return block
	}
	return make([]byte, 0, blockSize)
}

// drain passes on, in order, every record that was begun before the call, and maybe later ones.
func (r *ring) drain(each func(record []byte)) {
	end := r.producer.Load()
	for left := -1; left != 0; {
		r.mu.Lock()
		if left < 0 {
			r.copyOut(end)
			if r.consumer.Load() >= end {
				left = len(r.backlog)
			}
		}
		var block []byte
		if len(r.backlog) > 0 {
			block, r.backlog = r.backlog[0], r.backlog[1:]
			left--
		}
		r.mu.Unlock()
		if len(block) == 0 && left < 0 {
			time.Sleep(20 * time.Microsecond) // A program was preempted between reserving and submitting.
		}
		for rest := block; len(rest) > 0; {
			frame := binary.NativeEndian.Uint32(rest)
			if frame&frameDiscard == 0 {
				each(rest[frameSize:][:frame])
			}
			rest = rest[framed(frame):]
		}
		r.recycle(block)
	}
}

// recycle keeps enough blocks for a steady stream, and lets those of a burst go.
func (r *ring) recycle(block []byte) {
	const keep = 32
	r.mu.Lock()
	defer r.mu.Unlock()
	if block != nil && len(r.spare) < keep {
		r.spare = append(r.spare, block[:0])
	}
}

func (r *ring) close() error {
	if _, err := unix.Write(r.stop, binary.NativeEndian.AppendUint64(nil, 1)); err != nil {
		return err
	}
	<-r.done
	return r.free()
}

func (r *ring) free() error {
	return errors.Join(unix.Munmap(r.consumerPage), unix.Munmap(r.producerPages), unix.Close(r.epoll), unix.Close(r.stop))
}
