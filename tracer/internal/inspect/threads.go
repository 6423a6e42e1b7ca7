package inspect

import (
	"cmp"
	"slices"
)

// maxTID is the kernel's limit on thread ids.
const maxTID = 1 << 22

// Thread is a live thread that libc knows.
type Thread struct {
	// Handle is its pthread_t, and TP its thread pointer.
	Handle, TP uint64
	// Routine and Arg are 0 for the main thread.
	Routine, Arg uint64
	// TID is in the process's own pid namespace.
	TID      int
	Detached bool
}

// stateDetached is a detach state of musl, and of glibc since 2.43.
const stateDetached = 3

// Threads returns the live threads, by id.
func (p *Process) Threads() (threads []Thread) {
	for _, handle := range p.handles() {
		t := Thread{Handle: handle, TP: p.pointerOf(handle), TID: p.intAt(handle + p.tidOffset())}
		if t.TID <= 0 || t.TID > maxTID {
			continue
		}
		var start uint64
		if state := handle + p.stateOffset(); p.musl() {
			t.Detached, start = p.intAt(state) == stateDetached, p.muslStart(handle)
		} else if offset := p.routineOffset(); offset != 0 {
			// Before 2.43, a detached thread is its own joiner.
			t.Detached, start = p.wordAt(state) == handle || p.intAt(state) == stateDetached, handle+offset
		}
		if words := p.words(start, 2); words != nil && (!p.musl() || p.isCode(words[0])) {
			t.Routine, t.Arg = words[0], words[1]
		}
		threads = append(threads, t)
	}
	slices.SortFunc(threads, func(a, b Thread) int { return cmp.Compare(a.TID, b.TID) })
	return threads
}

func (p *Process) pointerOf(handle uint64) uint64 { return handle - uint64(p.layout().Descriptor) }

// isThread reports whether addr is a thread's descriptor. One at the thread pointer starts with its own address.
// glibc has that in the third word as well, and musl has a link in a circular list.
func (p *Process) isThread(addr uint64) bool {
	head := p.words(addr, 3)
	switch {
	case head == nil, p.arch.TLSBelow && head[1] == addr:
		return false
	case p.musl():
		previous := head[p.muslNext()/p.word-1]
		return head[0] == addr && p.wordAt(previous+p.muslNext()) == addr
	case p.arch.TLSBelow:
		return head[0] == addr && head[2] == addr
	}
	// This one has only a pointer to its first block of key values, which lies just before that pointer.
	values := p.pointerOf(addr) + uint64(p.layout().Values)
	return p.wordAt(values) == values-perBlock*2*p.word
}

// muslNext is where a musl descriptor points to the next. The pointer to the vector of
// TLS blocks and the stack's canary are near whichever end of it the thread pointer is at.
func (p *Process) muslNext() uint64 {
	if p.arch.TLSBelow {
		return 3 * p.word
	}
	return 2 * p.word
}

// listOffset is where a glibc descriptor is linked into a list. Releases that
// do not say so have it right after the space that they reserve for the header.
func (p *Process) listOffset() uint64 {
	if offset := p.field("pthread_list"); offset != 0 {
		return offset
	}
	switch {
	case !p.arch.TLSBelow:
		return 24 * p.word
	case p.word == 4:
		return uint64(p.layout().Values) - 0x128
	}
	return 0x2c0
}

func (p *Process) tidOffset() uint64 {
	if p.musl() {
		return 2 * p.muslNext()
	}
	return p.listOffset() + 2*p.word
}

func (p *Process) routineOffset() uint64 {
	if offset := p.field("pthread_start_routine"); offset != 0 {
		return offset
	}
	return uint64(p.layout().Routine)
}

// stateOffset is where a descriptor says whether its thread is detached. In glibc,
// the result and two ints of scheduling come between that and the start routine.
func (p *Process) stateOffset() uint64 {
	if p.musl() {
		return p.tidOffset() + 8
	}
	return p.routineOffset() - 8 - 2*p.word
}

// muslStart returns where musl left a thread's routine and argument: at the top of its
// stack, with an int and a signal mask. In the descriptor, two ints and three flags
// start at the detach state, and then come the mapping, its size and that top.
func (p *Process) muslStart(handle uint64) uint64 {
	top := p.wordAt(handle + (p.stateOffset()+11+p.word-1)&^(p.word-1) + 2*p.word)
	if top == 0 {
		return 0
	}
	return top - top%p.word - 3*p.word - 8
}

// handles returns the descriptors in libc's lists.
func (p *Process) handles() (handles []uint64) {
	if p.musl() {
		return slices.Collect(p.chain(p.anyThread(), p.muslNext()))
	}
	offset, seen := p.listOffset(), map[uint64]bool{}
	for _, head := range p.listHeads() {
		for node := range p.chain(p.wordAt(head), 0) {
			if node == head || !p.isThread(node-offset) {
				break
			}
			if !seen[node] {
				seen[node], handles = true, append(handles, node-offset)
			}
		}
	}
	// Without libpthread there is only the main thread.
	if len(handles) == 0 && p.anyThread() != 0 {
		return []uint64{p.anyThread()}
	}
	return handles
}

// listHeads returns glibc's lists of threads: those with stacks of its own, and the others.
func (p *Process) listHeads() (heads []uint64) {
	if global, used := p.symbol("_rtld_global"), p.field("rtld_global__dl_stack_used"); global != 0 && used != 0 {
		return []uint64{global + used, global + p.field("rtld_global__dl_stack_user")}
	}
	if used, user := p.symbol("_dl_stack_used", "stack_used"), p.symbol("_dl_stack_user", "__stack_user"); used != 0 && user != 0 {
		return []uint64{used, user}
	}
	// A stripped libpthread has them somewhere in its data. The threads in its cache of stacks have no id.
	offset := p.listOffset()
	for _, image := range p.libc {
		if image.Binary.Soname() == "libpthread.so.0" {
			p.scan(image, func(addr, word uint64) {
				if p.wordAt(word+p.word) == addr && p.isThread(word-offset) {
					heads = append(heads, addr)
				}
			})
		}
	}
	return heads
}

// anyThread returns the descriptor of some thread, or 0.
func (p *Process) anyThread() uint64 {
	if p.found == 0 {
		p.found = p.findThread()
	}
	return p.found
}

func (p *Process) findThread() (handle uint64) {
	if !p.musl() {
		for _, head := range p.listHeads() {
			if node := p.wordAt(head) - p.listOffset(); p.isThread(node) {
				return node
			}
		}
	}
	// libc's data may hold the main thread's descriptor, or point to it.
	for _, image := range p.libc {
		p.scan(image, func(_, word uint64) {
			if handle == 0 && p.isThread(word) {
				handle = word
			}
		})
	}
	return handle
}

// Know tells the view of a thread pointer. Where libc keeps no list of threads that can be
// found, as in musl with much thread-local storage, that is the way to the others.
func (p *Process) Know(tp uint64) {
	if handle := tp + uint64(p.layout().Descriptor); p.found == 0 && p.isThread(handle) {
		p.found = handle
	}
}

// scan visits each word of an image's writable data that may be a pointer.
func (p *Process) scan(image Image, visit func(addr, word uint64)) {
	const maxData, lowest = 1 << 20, 1 << 16
	for _, s := range image.Binary.Segments() {
		if !s.Write {
			continue
		}
		start := (image.Bias + s.Addr + p.word - 1) &^ (p.word - 1)
		for i, word := range p.words(start, (max(min(s.Size, maxData), p.word)-p.word)/p.word) {
			if word >= lowest && word%p.word == 0 {
				visit(start+uint64(i)*p.word, word)
			}
		}
	}
}

// ThreadAt returns the thread whose end a joiner waits for on a futex: the
// thread's id, or its detach state in musl and in glibc since 2.43.
func (p *Process) ThreadAt(futex uint64) (handle uint64, ok bool) {
	if handle := futex - p.tidOffset(); p.isThread(handle) {
		return handle, true
	}
	handle = futex - p.stateOffset()
	return handle, p.isThread(handle)
}
