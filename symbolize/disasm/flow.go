package disasm

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/insn"
)

// A function is read from its entry, with one state for each place that is jumped to. A jump that brings such a place
// anything new queues it to be run again. Code that no known jump leads to is read last: the cases of a switch with the
// state at its jump, and an exception's landing pads with the state after some call.

// maxVisits bounds the runs of a block. Values only ever gain rank, so few are needed.
const maxVisits = 3

// flow is the reading of one function.
type flow struct {
	*Reader
	fn Function
	// limit is the value of Reader.spent at which calls are no longer followed.
	limit int
	// parts are the function's own code and the cold parts that it has jumped to.
	parts   []extent
	nodes   map[uint64]*node
	blocks  map[uint64]*block
	pending []uint64
	refs    map[Ref]struct{}
	steps   int
	// pc is the instruction being applied.
	pc uint64
	// atSwitch is the state at switchPC, the latest jump through a table, and afterCall that after the latest call.
	atSwitch, afterCall *state
	switchPC            uint64

	// watch is the instruction whose Site is wanted. With after, it is the call that returns there.
	watch uint64
	after bool
	site  *Site
	// concrete reports that the numbers in registers are those of a real thread, and not of a loop's first turn.
	concrete bool
}

type extent struct{ start, end uint64 }

// node is an instruction that has been reached.
type node struct {
	end  uint64
	next []uint64
	// flags are the operands of a branch's condition.
	flags [2]Value
}

// block is a place that is jumped to.
type block struct {
	state  *state
	visits int
}

func (r *Reader) newFlow(entry uint64, budget int) *flow {
	return &flow{
		Reader: r, fn: Function{Entry: entry}, limit: r.spent + budget,
		nodes: map[uint64]*node{}, blocks: map[uint64]*block{}, refs: map[Ref]struct{}{},
	}
}

func (f *flow) run() {
	before := f.spent
	f.reading[f.fn.Entry] = true
	defer delete(f.reading, f.fn.Entry)
	s := &state{regs: make([]Value, f.arch.PC)}
	s.regs[f.arch.SP] = Value{Base: Stack}
	for i, reg := range f.arch.Args {
		s.regs[reg] = Value{Base: Argument, ID: uint32(i)}
	}
	for i, reg := range f.arch.PrivateArgs {
		s.regs[reg] = Value{Base: Argument, ID: uint32(firstPrivate + i)}
	}
	f.jump(0, f.fn.Entry, s)
	f.drain()
	if f.atSwitch != nil {
		f.sweep(f.switchPC, f.atSwitch)
	}
	if f.afterCall != nil && f.site == nil {
		f.sweep(0, f.afterCall)
	}
	f.fn.cost = f.spent - before
}

func (f *flow) part(pc uint64) (extent, bool) {
	for _, p := range f.parts {
		if p.start <= pc && pc < p.end {
			return p, true
		}
	}
	return extent{}, false
}

func (f *flow) link(from, to uint64) {
	if n := f.nodes[from]; n != nil && !slices.Contains(n.next, to) {
		n.next = append(n.next, to)
	}
}

// jump queues the block at to, if s tells it anything new.
func (f *flow) jump(from, to uint64, s *state) {
	if _, known := f.part(to); !known {
		start, end, ok := f.program.Extent(to)
		if !ok {
			start, end = to, to+defaultExtent
		}
		f.parts = append(f.parts, extent{start, end})
	}
	f.link(from, to)
	if b := f.blocks[to]; b == nil {
		f.blocks[to] = &block{state: s.clone()}
	} else if changed := f.merge(b.state, s); !changed || b.visits >= maxVisits {
		return
	}
	if i, found := slices.BinarySearch(f.pending, to); !found {
		f.pending = slices.Insert(f.pending, i, to)
	}
}

// drain runs the queued blocks, lowest first, so that most are run after all that lead to them.
func (f *flow) drain() {
	for len(f.pending) > 0 {
		pc := f.pending[0]
		f.pending = f.pending[1:]
		f.blocks[pc].visits++
		f.runBlock(pc, f.blocks[pc].state.clone())
	}
}

// sweep runs the code that has not been reached, as if a jump at from led to each piece of it.
func (f *flow) sweep(from uint64, s *state) {
	for i := 0; i < len(f.parts); i++ {
		for pc := f.parts[i].start; pc < f.parts[i].end && f.steps < maxInstructions; {
			if n := f.nodes[pc]; n != nil {
				pc = n.end
				continue
			}
			f.steps++
			in := f.decoder.Decode(f.code, pc)
			if in.Kind == insn.Invalid {
				break
			}
			if in.Kind != insn.Padding {
				f.jump(from, pc, s)
				f.drain()
			}
			pc = in.Next
		}
	}
}

func (f *flow) runBlock(pc uint64, s *state) {
	part, _ := f.part(pc)
	for {
		in := f.decoder.Decode(f.code, pc)
		f.steps++
		f.spent++
		if f.steps > maxInstructions || in.Kind == insn.Invalid {
			f.fn.Returns, f.fn.Unsure = true, true
			return
		}
		if f.nodes[pc] == nil {
			f.nodes[pc] = &node{end: in.Next}
		}
		f.pc = pc
		if onward := (step{f, s, &in}).run(); !onward || in.Next >= part.end {
			return
		}
		if f.blocks[in.Next] != nil {
			f.jump(pc, in.Next, s)
			return
		}
		f.link(pc, in.Next)
		pc = in.Next
	}
}
