package disasm

import (
	"cmp"
	"slices"
)

// transfer is what an instruction does to the flow of control.
type transfer uint8

const (
	falls transfer = iota
	padding
	branches
	jumps
	calls
	returns
	stops
)

// step is a decoded instruction, once it has been applied.
type step struct {
	size     int
	transfer transfer
	target   Value
	// through is the address that the target was loaded from, if that is a constant.
	through uint64
	// operands are the values that can make the instruction fault.
	operands [2]Value
	pops     int
}

// node is an instruction that has been reached.
type node struct {
	size int
	next []uint64
	// flags is set for a conditional branch.
	flags *[2]Value
}

// block is a place that is jumped to.
type block struct {
	state  *state
	visits int
}

// maxVisits bounds the runs of a block. Values only ever gain rank, so few are needed.
const maxVisits = 3

type extent struct{ start, end uint64 }

// flow is the reading of one function.
type flow struct {
	*Reader
	fn      Function
	limit   int // the value of Reader.spent at which calls are no longer followed
	parts   []extent
	nodes   map[uint64]*node
	blocks  map[uint64]*block
	pending []uint64
	refs    map[Ref]struct{}
	steps   int
	// pc is the instruction being applied.
	pc uint64
	// table is the state at a jump through a table, whose cases nothing else leads to. tableAt is that jump.
	table   *state
	tableAt uint64
	// body is the state after a call, which stands in for that of an exception's landing pad.
	body *state

	// watch is the instruction whose Site is wanted. With after, it is the call that returns there.
	watch uint64
	after bool
	site  *Site
	// concrete reports that the numbers in registers are those of a real thread, and not of a loop's first turn.
	concrete bool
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
	s := new(state)
	f.machine.enter(s)
	f.addPart(f.fn.Entry)
	f.reach(f.fn.Entry, s)
	f.drain()
	if f.table != nil {
		f.sweep(f.table, f.tableAt)
	}
	if f.watch != 0 && f.site == nil && f.body != nil {
		f.sweep(f.body, 0)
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

func (f *flow) addPart(pc uint64) {
	start, end, ok := f.program.Extent(pc)
	if !ok {
		start, end = pc, pc+defaultExtent
	}
	f.parts = append(f.parts, extent{start, end})
}

// reach queues the block at pc, if s tells it anything new.
func (f *flow) reach(pc uint64, s *state) {
	b := f.blocks[pc]
	if b == nil {
		f.blocks[pc] = &block{state: s.clone()}
	} else if !f.merge(b.state, s) || b.visits >= maxVisits {
		return
	}
	if i, found := slices.BinarySearch(f.pending, pc); !found {
		f.pending = slices.Insert(f.pending, i, pc)
	}
}

// drain runs the queued blocks, lowest first, so that most are run after all that lead to them.
func (f *flow) drain() {
	for len(f.pending) > 0 {
		pc := f.pending[0]
		f.pending = f.pending[1:]
		b := f.blocks[pc]
		b.visits++
		f.runBlock(pc, b.state.clone())
	}
}

// sweep runs the code that no known jump leads to.
func (f *flow) sweep(s *state, from uint64) {
	for i := 0; i < len(f.parts); i++ {
		for pc := f.parts[i].start; pc < f.parts[i].end && f.steps < maxInstructions; {
			if n := f.nodes[pc]; n != nil {
				pc += uint64(n.size)
				continue
			}
			f.steps++
			f.pc = pc
			st := f.machine.step(f, s.clone(), pc)
			if st.size == 0 {
				break
			}
			if st.transfer != padding {
				f.link(from, pc)
				f.reach(pc, s)
				f.drain()
			}
			pc += uint64(st.size)
		}
	}
}

func (f *flow) link(from, to uint64) {
	if n := f.nodes[from]; n != nil && !slices.Contains(n.next, to) {
		n.next = append(n.next, to)
	}
}

func (f *flow) runBlock(pc uint64, s *state) {
	part, _ := f.part(pc)
	for {
		if f.steps++; f.steps > maxInstructions {
			f.fn.Returns, f.fn.Unsure = true, true
			return
		}
		f.spent++
		f.pc = pc
		var before *state
		if pc == f.watch && !f.after {
			before = s.clone()
		}
		st := f.machine.step(f, s, pc)
		if st.size == 0 {
			f.fn.Returns, f.fn.Unsure = true, true
			return
		}
		next := pc + uint64(st.size)
		if f.nodes[pc] == nil {
			f.nodes[pc] = &node{size: st.size}
		}
		if before != nil {
			f.observe(before, st)
		} else if f.after && next == f.watch && st.transfer == calls {
			f.observe(s, st)
		}
		if !f.follow(s, st) || next >= part.end {
			return
		}
		f.link(pc, next)
		if pc = next; f.blocks[pc] != nil {
			f.reach(pc, s)
			return
		}
	}
}

// follow carries out a transfer of control, and reports whether the next instruction can run.
func (f *flow) follow(s *state, st step) bool {
	switch st.transfer {
	case branches:
		// A conditional jump out of the function leads to its cold part.
		flags := s.flags
		if n := f.nodes[f.pc]; n.flags == nil {
			n.flags = &flags
		} else {
			n.flags[0], n.flags[1] = f.join(n.flags[0], flags[0]), f.join(n.flags[1], flags[1])
		}
		f.jump(uint64(st.target.Offset), s)
	case jumps:
		f.followJump(s, st)
		return false
	case calls:
		return f.call(s, st, false)
	case returns:
		f.fn.Pops = st.pops
		f.leave(s)
		return false
	case stops:
		return false
	}
	return true
}

func (f *flow) jump(to uint64, s *state) {
	if _, ok := f.part(to); !ok {
		f.addPart(to)
	}
	f.link(f.pc, to)
	f.reach(to, s)
}

// followJump tells a jump within the function from a tail call, which is made with the frame gone.
func (f *flow) followJump(s *state, st step) {
	to, exact := st.target.Exact()
	_, within := f.part(to)
	framed := s.regs[f.arch.SP] != Value{Base: Stack}
	switch {
	case exact && st.through == 0 && (within || framed):
		if _, stub := f.machine.slot(f, s, to); !stub {
			f.jump(to, s)
			return
		}
	case !exact && (framed || st.target.Vague && st.target.Base == Constant):
		f.table, f.tableAt = s.clone(), f.pc
		return
	}
	if f.call(s, st, true) {
		f.leave(s)
	}
}

func (f *flow) leave(s *state) {
	result := s.regs[f.arch.Result]
	if f.fn.Returns {
		result = f.join(f.fn.Result, result)
	}
	f.fn.Result, f.fn.Returns = result, true
	if sp := s.regs[f.arch.SP]; sp.ID != 0 {
		f.fn.Unsure = true
	} else if sp.Offset != 0 {
		f.fn.Drift = int(sp.Offset)
	}
}

// note records an access by the current instruction.
func (f *flow) note(data Value, access Access, depth uint8) {
	if from, loaded := data.Source(); loaded && access&(getKeyBy|setKeyBy) != 0 {
		if access&getKeyBy != 0 {
			f.note(from, GetKey, depth)
		}
		if access&setKeyBy != 0 {
			f.note(from, SetKey, depth)
		}
		access &^= getKeyBy | setKeyBy
	}
	if access != 0 && data.Base != Stack && f.rank(data) > 2 && len(f.refs) < 16*maxRefs {
		f.refs[Ref{f.pc, data, access, depth}] = struct{}{}
	}
}

// store writes a value to an address.
func (f *flow) store(s *state, at, value Value, depth uint8) {
	if at.is(Stack) {
		s.setSlot(at, value)
		return
	}
	access := Write
	if n, ok := value.Exact(); ok && n == 0 {
		access |= Clear
	}
	f.note(at, access, depth)
	if value.Loads == 0 {
		f.note(value, Address, depth)
	}
	if st := (store{at, value}); at.is(Argument) && value.Known() && len(f.fn.stores) < 8 && !slices.Contains(f.fn.stores, st) {
		f.fn.stores = append(f.fn.stores, st)
	}
}

// collect returns the accesses of the instructions that keep accepts, one for each piece of data, the nearest first.
func (f *flow) collect(keep func(pc uint64) bool) []Ref {
	all := make([]Ref, 0, len(f.refs))
	for ref := range f.refs {
		if keep(ref.PC) {
			all = append(all, ref)
		}
	}
	slices.SortFunc(all, func(a, b Ref) int {
		x, y := a.Data, b.Data
		return cmp.Or(cmp.Compare(a.Depth, b.Depth), cmp.Compare(a.PC, b.PC), cmp.Compare(x.Base, y.Base), cmp.Compare(x.ID, y.ID),
			cmp.Compare(x.Offset, y.Offset), cmp.Compare(x.Loads, y.Loads), slices.Compare(x.Then[:], y.Then[:]))
	})
	var refs []Ref
	index := make(map[Value]int, len(all))
	for _, ref := range all {
		if i, ok := index[ref.Data]; ok {
			refs[i].Access |= ref.Access
		} else if len(refs) < maxRefs || ref.Access&(Free|GetKey|SetKey) != 0 && len(refs) < 2*maxRefs {
			index[ref.Data], refs = len(refs), append(refs, ref)
		}
	}
	return refs
}

func (f *flow) summary() *Function {
	fn := f.fn
	fn.Refs = f.collect(func(uint64) bool { return true })
	if !fn.Result.Known() {
		fn.Result = unknown
	}
	return &fn
}
