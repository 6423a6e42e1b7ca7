package inspect

import (
	"math/bits"
	"slices"
)

const (
	glibcKeys = 1024
	muslKeys  = 128
	// perBlock is how many key values glibc keeps together, and how many exit handlers both libcs do.
	perBlock = 32
)

// Key is a live pthread key.
type Key struct {
	Key        int
	Destructor uint64
}

// Handler is a pending call of a destructor. DSO is an address in the module that registered it, or 0.
type Handler struct{ Function, Object, DSO uint64 }

// Keys returns the keys that have been created and not deleted.
func (p *Process) Keys() (keys []Key) {
	l := p.layout()
	if l.Keys == 0 {
		return nil
	}
	if p.musl() {
		for key, destructor := range p.words(l.Keys, muslKeys) {
			if destructor == l.NoDestructor {
				keys = append(keys, Key{Key: key})
			} else if destructor != 0 {
				keys = append(keys, Key{key, destructor})
			}
		}
		return keys
	}
	// Each destructor follows a sequence number, which is odd while the key is in use.
	table := p.words(l.Keys-p.word, 2*glibcKeys)
	for key := range len(table) / 2 {
		if table[2*key]&1 != 0 {
			keys = append(keys, Key{key, table[2*key+1]})
		}
	}
	return keys
}

// KeyValue returns one thread's value for a key.
func (p *Process) KeyValue(tp uint64, key int) uint64 {
	l, k := p.layout(), uint64(key)
	switch {
	case l.Values == 0 || l.Keys == 0 || k >= glibcKeys || p.musl() && k >= muslKeys:
		return 0
	case p.musl():
		return p.wordAt(p.wordAt(tp+uint64(l.Values)) + k*p.word)
	}
	block := p.wordAt(tp + uint64(l.Values) + k/perBlock*p.word)
	// A value left from an earlier key with the same number has an older sequence number.
	entry := p.words(block+k%perBlock*2*p.word, 2)
	if block == 0 || entry == nil || entry[0] != p.wordAt(l.Keys-p.word+2*k*p.word) {
		return 0
	}
	return entry[1]
}

// Handlers returns the exit handlers that have yet to run, oldest first.
func (p *Process) Handlers() (handlers []Handler) {
	l := p.layout()
	if l.Handlers == 0 {
		return nil
	}
	// Blocks are linked from the newest, through their first word.
	blocks := slices.Collect(p.chain(p.wordAt(l.Handlers), 0))
	blocks = blocks[:min(len(blocks), maxList/perBlock)]
	if p.musl() {
		for i, block := range slices.Backward(blocks) {
			count, words := perBlock, p.words(block+p.word, 2*perBlock)
			if i == 0 {
				count = min(p.intAt(l.HandlerCount), perBlock)
			}
			for j := range min(count, len(words)) {
				h := Handler{Function: words[j], Object: words[perBlock+j]}
				if h.Function == l.Trampoline {
					h = Handler{Function: h.Object}
				}
				handlers = append(handlers, h)
			}
		}
		return handlers
	}
	tp := p.anyThread()
	if tp == 0 {
		return nil
	}
	guard := p.pointerGuard(tp)
	// After a block's count come entries of four words: the flavour, the function, the argument and the DSO handle.
	const onExit, atExit, cxa = 2, 3, 4
	for _, block := range slices.Backward(blocks) {
		for entry := range slices.Chunk(p.words(block+2*p.word, 4*min(p.wordAt(block+p.word), perBlock)), 4) {
			switch function := p.unmangle(entry[1], guard); entry[0] {
			case onExit:
				handlers = append(handlers, Handler{Function: function, Object: entry[2]})
			case atExit:
				handlers = append(handlers, Handler{Function: function})
			case cxa:
				handlers = append(handlers, Handler{function, entry[2], entry[3]})
			}
		}
	}
	return handlers
}

// TLSDestructors returns the thread_local destructors that glibc has yet to run in one thread, oldest first.
func (p *Process) TLSDestructors(tp uint64) (handlers []Handler) {
	l := p.layout()
	offset := uint64(l.TLSList)
	if l.TLSListSlot != 0 {
		offset = p.wordAt(l.TLSListSlot)
	}
	if offset == 0 {
		return nil
	}
	guard := p.pointerGuard(tp)
	// A node holds the function, the object, the link map of its module and the next node.
	for node := range p.chain(p.wordAt(p.add(tp, offset)), 3*p.word) {
		if entry := p.words(node, 3); entry != nil {
			if l.TLSMangled {
				entry[0] = p.unmangle(entry[0], guard)
			}
			handlers = append(handlers, Handler{entry[0], entry[1], p.wordAt(entry[2] + 2*p.word)})
		}
	}
	slices.Reverse(handlers)
	return handlers
}

// pointerGuard returns the secret with which glibc mangles function pointers. In TLS variant II each thread
// has a copy, until glibc 2.44. Otherwise the guard is a variable of the loader's or of a static program's.
func (p *Process) pointerGuard(tp uint64) uint64 {
	if guard := p.wordAt(tp + 6*p.word); guard != 0 && p.arch.TLSBelow {
		return guard
	}
	return p.wordAt(p.symbol("__pointer_chk_guard", "__pointer_chk_guard_local"))
}

func (p *Process) unmangle(pointer, guard uint64) uint64 {
	if p.word == 4 {
		return uint64(bits.RotateLeft32(uint32(pointer), -p.arch.MangleRotation)) ^ guard
	}
	return bits.RotateLeft64(pointer, -p.arch.MangleRotation) ^ guard
}
