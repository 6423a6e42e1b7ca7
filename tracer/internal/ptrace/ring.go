package ptrace

import (
	"encoding/binary"
	"os"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ring is perf's buffer for one processor. Its records are in the order of their times.
type ring struct {
	cpu, fd int
	file    *os.File
	memory  []byte
	header  *unix.PerfEventMmapPage
	data    []byte

	// While the ring is read, next is the record that ends at end, and head is where the last one does.
	next      record
	end, head uint64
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

// mapRing takes over an event's descriptor, if it succeeds.
func mapRing(fd, cpu int) (r *ring, err error) {
	// An ordinary user may lock 512 KB for each processor, which other runs of ortrace share.
	pages := 128
	if runtime.NumCPU() > 8 {
		pages = 32
	}
	// This is what has Go's poller watch the file.
	if err = unix.SetNonblock(fd, true); err != nil {
		return nil, err
	}
	for ; pages >= 8; pages /= 2 {
		var memory []byte
		if memory, err = unix.Mmap(fd, 0, (1+pages)*int(pageSize), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err == nil {
			return &ring{
				cpu: cpu, fd: fd, file: os.NewFile(uintptr(fd), "perf"),
				memory: memory, header: (*unix.PerfEventMmapPage)(unsafe.Pointer(&memory[0])), data: memory[pageSize:],
			}, nil
		}
	}
	return nil, err
}

// watch signals filling when much is unread, until the ring is closed. The kernel wakes it each time that it
// has written half a ring.
func (r *ring) watch(filling chan<- struct{}) {
	raw, _ := r.file.SyscallConn() // This fails only for a nil file.
	_ = raw.Read(func(uintptr) bool {
		if atomic.LoadUint64(&r.header.Data_head)-atomic.LoadUint64(&r.header.Data_tail) > uint64(len(r.data)/4) {
			select {
			case filling <- struct{}{}:
			default:
			}
		}
		return false
	})
}

// rewind starts on the records that are in the ring now, and is otherwise like advance.
func (r *ring) rewind(until int64) bool {
	r.head, r.end = atomic.LoadUint64(&r.header.Data_head), r.header.Data_tail
	return r.head != r.end && r.advance(until)
}

// advance reads the next record, if it was made until a time. If not, it gives the kernel back
// the room of those before.
func (r *ring) advance(until int64) bool {
	at := r.end
	// Records are made of aligned words, so no word wraps around.
	word := func(at uint64) uint64 { return binary.LittleEndian.Uint64(r.data[at&uint64(len(r.data)-1):]) }
	if at < r.head {
		header := word(at)
		r.end += header >> 48
		r.next = record{kind: uint32(header), misc: uint16(header >> 32), tid: int(word(at+8) >> 32), time: int64(word(r.end-8)) &^ (clockStep - 1)}
	}
	if at >= r.head || r.next.time > until {
		atomic.StoreUint64(&r.header.Data_tail, at)
		return false
	}
	switch r.next.kind {
	case unix.PERF_RECORD_COMM:
		name := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, word(at+16)), word(at+24))
		r.next.name = unix.ByteSliceToString(name)
	case unix.PERF_RECORD_LOST:
		r.next.lost = int(word(at + 16))
	}
	return true
}

func (r *ring) close() {
	_ = r.file.Close()
	_ = unix.Munmap(r.memory)
}
