// Package flow runs machine code on values that stand for what a real thread would hold. It is internal to ortrace and
// may change in any release.
//
// A [Machine] applies one instruction to the registers, the stack and the flags. Its user supplies the values, as a
// [Domain]. A [Walk] carries such a state through a function. It runs instructions in a row, and at each jump or branch
// puts the target on a work list with a copy of the state, until the list is empty. Its user says what happens where
// two paths meet: either the first to arrive wins, or their states are joined and the code is run again if that taught
// it anything. What the walk leaves behind is the function's graph.
package flow

import (
	"cmp"
	"slices"

	"github.com/ortrace/ortrace/symbolize/insn"
)

// maxVisits bounds the runs from one landing, so that a walk ends even if its values never settle.
const maxVisits = 3

// Node is an instruction in the graph of a function.
type Node struct {
	*insn.Inst
	Succs, Preds []*Node
	// Reached marks an instruction that has been run, and Landing one that is jumped to.
	Reached, Landing bool

	visits int
	// room spares most nodes an allocation for their edges.
	room [3]*Node
}

// Walk follows the paths through a function, with a state of type S along each.
type Walk[S any] struct {
	Decode func(addr uint64) *insn.Inst
	// Step applies an instruction to a state, and says whether the path may go on to the next instruction, and to a
	// constant target. The walk takes only the ways that the instruction has.
	Step func(n *Node, s S) (onward, toTarget bool)
	// Clone copies a state for the target of a branch, which waits its turn. A walk without one goes depth first.
	Clone func(S) S
	// Join adds what a path brings to the state at a landing, and reports whether that has changed. Landings are run
	// lowest first, so most come after all that lead to them. Without Join, only the first path runs an instruction.
	Join func(into, from S) bool
	// Steps counts the instructions that the walk came to. Those beyond Limit were not run.
	Steps, Limit int
	// Nodes lists the instructions in the order in which they were reached.
	Nodes []*Node

	byAddr  map[uint64]*Node
	joined  map[*Node]S
	pending []path[S]
}

type path[S any] struct {
	start *Node
	state S
}

// At returns the node of the instruction at addr, which need not have been reached.
func (w *Walk[S]) At(addr uint64) *Node {
	if w.byAddr == nil {
		w.byAddr, w.joined = map[uint64]*Node{}, map[*Node]S{}
	}
	n := w.byAddr[addr]
	if n == nil {
		n = &Node{Inst: w.Decode(addr)}
		n.Succs, n.Preds = n.room[:0:2], n.room[2:2]
		w.byAddr[addr] = n
	}
	return n
}

// Follow runs all the code that a jump to addr leads to. from is the jump, or nil at an entry.
func (w *Walk[S]) Follow(from *Node, addr uint64, s S) {
	w.Jump(from, addr, s)
	for len(w.pending) > 0 {
		next := w.pending[0]
		w.pending = w.pending[1:]
		next.start.visits++
		if w.Join != nil {
			next.state = w.Clone(next.state) // The landing keeps its own for later paths.
		}
		w.run(next.start, next.state)
	}
}

// Stop drops the paths that wait their turn. A Step returns its result, which ends the current one too.
func (w *Walk[S]) Stop() (onward, toTarget bool) {
	w.pending = nil
	return false, false
}

// Jump puts addr on the work list. A Step calls it for a target that only its values tell.
func (w *Walk[S]) Jump(from *Node, addr uint64, s S) {
	to := w.link(from, addr)
	to.Landing = true
	switch {
	case w.Join != nil:
		w.join(to, s)
	case to.Reached:
	case w.Clone != nil && from != nil && from.Kind == insn.Branch:
		w.pending = append(w.pending, path[S]{to, w.Clone(s)})
	default: // The path keeps its turn.
		w.pending = slices.Insert(w.pending, 0, path[S]{to, s})
	}
}

func (w *Walk[S]) join(to *Node, s S) {
	if old, known := w.joined[to]; !known {
		w.joined[to] = w.Clone(s)
	} else if changed := w.Join(old, s); !changed || to.visits >= maxVisits {
		return
	}
	byAddr := func(p path[S], addr uint64) int { return cmp.Compare(p.start.Addr, addr) }
	if i, waiting := slices.BinarySearchFunc(w.pending, to.Addr, byAddr); !waiting {
		w.pending = slices.Insert(w.pending, i, path[S]{to, w.joined[to]})
	}
}

func (w *Walk[S]) link(from *Node, addr uint64) *Node {
	to := w.At(addr)
	if from != nil && !slices.Contains(from.Succs, to) {
		from.Succs, to.Preds = append(from.Succs, to), append(to.Preds, from)
	}
	return to
}

// run follows one path until it ends or meets another.
func (w *Walk[S]) run(n *Node, s S) {
	for w.Join != nil || !n.Reached {
		w.Steps++
		if w.Steps > w.Limit {
			return
		}
		if !n.Reached {
			n.Reached, w.Nodes = true, append(w.Nodes, n)
		}
		onward, toTarget := w.Step(n, s)
		if toTarget && n.JumpsDirectly() {
			w.Jump(n, n.Target, s)
		}
		if !onward || n.Kind == insn.Jump || n.Kind == insn.Return || n.Stops() {
			return
		}
		n = w.link(n, n.Next)
		if n.Landing && w.Join != nil {
			w.join(n, s)
			return
		}
	}
}

// Reachable returns the nodes of a graph that some steps, or none, lead to from the first ones.
func Reachable[N comparable](first []N, step func(N) []N) map[N]bool {
	seen := map[N]bool{}
	for work := slices.Clone(first); len(work) > 0; work = work[1:] {
		if node := work[0]; !seen[node] {
			seen[node] = true
			work = append(work, step(node)...)
		}
	}
	return seen
}
