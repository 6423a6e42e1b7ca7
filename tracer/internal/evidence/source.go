package evidence

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/ortrace/ortrace/tracer/trace"
)

// maxDescriptors bounds the descriptors that are looked up for one thread. A wait on more is taken to be fed by a peer.
const maxDescriptors = 256

// sources emits the kinds of file that a thread waits on.
func (c *collector) sources(t *Thread, f *files) {
	call := c.syscallOf(t)
	w := t.Event.Wait
	var found []trace.Source
	switch {
	case call.awaits == aSignal:
		found = []trace.Source{{Name: "signal", Feeder: trace.FedByStranger, Descriptor: -1}}
	case call.name == "wait4" && int32(c.syscallArgument(t, 0)) > 0 && c.OuterTID == nil:
		child := int(int32(c.syscallArgument(t, 0)))
		found = []trace.Source{{Name: "child", Feeder: trace.FedByPeer, Descriptor: -1, Peers: []int{child}}}
	case w.Kind == trace.WaitSyscall:
		found = f.sources(c.descriptors(t, call), call.awaits == roomInFile)
	case w.On.Addr != 0 && c.syscallArgument(t, 1)&futexPrivate == 0 && f.shared(w.On.Addr):
		found = []trace.Source{{Name: "shared memory", Feeder: trace.FedByPeer, Descriptor: -1}}
	}
	for _, source := range found {
		source.At = t.Event.At
		c.emit(&source)
	}
}

// descriptors returns the descriptors that a system call waits on, up to one more than maxDescriptors.
func (c *collector) descriptors(t *Thread, call syscall) []int {
	first, second := c.syscallArgument(t, 0), c.syscallArgument(t, 1)
	var list []int
	switch call.awaits {
	case dataInFile, roomInFile: // That may be an epoll file, which files looks into.
		list = []int{int(int32(first))}
	case pollList:
		const pollfdSize = 8
		for entry := range slices.Chunk(c.bytes(first, min(second, maxDescriptors+1)*pollfdSize), pollfdSize) {
			if fd := int32(binary.LittleEndian.Uint32(entry)); fd >= 0 {
				list = append(list, int(fd))
			}
		}
	case selectSets:
		const maxSet = 1024
		count := min(uint64(uint32(first)), maxSet)
		for _, set := range []uint64{second, c.syscallArgument(t, 2)} {
			for i, b := range c.bytes(set, (count+7)/8) {
				for ; b != 0; b &= b - 1 {
					list = append(list, 8*i+bits.TrailingZeros8(b))
				}
			}
		}
	}
	return list
}

// bytes returns a range of the process's memory, or nothing if any of it cannot be read.
func (c *collector) bytes(addr, size uint64) []byte {
	if c.memory == nil || int64(addr) <= 0 {
		return nil
	}
	b := make([]byte, size)
	if _, err := c.memory.ReadAt(b, int64(addr)); err != nil {
		return nil
	}
	return b
}
