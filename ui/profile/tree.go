package profile

import (
	"math"
	"slices"

	pprof "github.com/google/pprof/profile"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/internal/stopping"
	"github.com/ortrace/ortrace/ui/text"
)

// maxDepth bounds the frames taken from one stack.
const maxDepth = 64

// node is a path from the root of the flame graph. Equal paths are one node.
type node struct {
	parent   *node
	location *pprof.Location
}

// locations returns the path with its leaf first.
func (n *node) locations() []*pprof.Location {
	list := make([]*pprof.Location, 0, 8)
	for ; n != nil; n = n.parent {
		list = append(list, n.location)
	}
	return list
}

// tree interns nodes, and the profile's mappings, functions and locations.
type tree struct {
	profile   *pprof.Profile
	nodes     map[node]*node
	stacks    map[stackKey]*node
	insides   map[stackKey]*node
	names     map[string]*pprof.Location
	code      map[codeKey]*pprof.Location
	functions map[trace.Frame]*pprof.Function
	mappings  map[[2]string]*pprof.Mapping
}

type stackKey struct {
	parent *node
	stack  *trace.Stack
}

type codeKey struct {
	location *trace.Location
	entry    bool
}

func newTree(p *pprof.Profile, root *timeline.Process) *tree {
	t := &tree{
		profile: p, nodes: map[node]*node{}, stacks: map[stackKey]*node{}, insides: map[stackKey]*node{},
		names: map[string]*pprof.Location{}, code: map[codeKey]*pprof.Location{},
		functions: map[trace.Frame]*pprof.Function{}, mappings: map[[2]string]*pprof.Mapping{},
	}
	// pprof takes the first mapping for the program.
	program := &trace.Module{}
	if root != nil {
		program.Path = root.Path
		if i := slices.IndexFunc(root.Modules, func(m *timeline.Module) bool { return m.Main }); i >= 0 {
			program = root.Modules[i].Module
		}
	}
	t.mapping(program)
	return t
}

func (t *tree) child(parent *node, location *pprof.Location) *node {
	n := t.nodes[node{parent, location}]
	if n == nil {
		n = &node{parent, location}
		t.nodes[*n] = n
	}
	return n
}

// named adds a frame that is no code, such as a thread or a state.
func (t *tree) named(parent *node, name string) *node {
	if t.names[name] == nil {
		t.names[name] = t.location(t.profile.Mapping[0], 0, []trace.Frame{{Function: name}})
	}
	return t.child(parent, t.names[name])
}

// function adds the function that starts at l.
func (t *tree) function(parent *node, l *trace.Location) *node { return t.at(parent, l, true) }

// stack adds the program's own frames of a stack.
func (t *tree) stack(parent *node, s *trace.Stack) *node {
	if s == nil {
		return parent
	}
	n := t.stacks[stackKey{parent, s}]
	if n == nil {
		n = parent
		for _, l := range slices.Backward(s.Locations[:min(len(s.Locations), maxDepth)]) {
			if l != nil && (!l.Background() || l.Signal) && l.Name() != "_start" {
				n = t.at(n, l, false)
			}
		}
		t.stacks[stackKey{parent, s}] = n
	}
	return n
}

// inside adds the frames that only a stretch's stack shows. Parent ends in the stretch's function, if it has one.
func (t *tree) inside(parent *node, s stopping.Stretch) *node {
	key := stackKey{parent, s.Stack()}
	if n := t.insides[key]; n != nil {
		return n
	}
	n, inside := parent, s.Inside()
	// The stack has the function at the line that was running, which Source is to mark.
	if inside.Anchored {
		n = parent.parent
	}
	for _, l := range inside.Frames {
		n = t.at(n, l, false)
	}
	if inside.System != "" && s.Span.Join == nil {
		n = t.named(n, describe.Short(inside.System))
	}
	t.insides[key] = n
	return n
}

func (t *tree) at(parent *node, l *trace.Location, entry bool) *node {
	if l == nil {
		return t.named(parent, l.Name())
	}
	key := codeKey{l, entry}
	if t.code[key] == nil {
		frames := describe.Frames(l)
		// A function without a name is still one function, wherever in it the samples fell.
		if len(l.Frames) == 0 && l.Entry != 0 && !l.Signal {
			frames = describe.Frames(&trace.Location{Module: l.Module, Addr: l.Entry})
		}
		if entry {
			frames = frames[len(frames)-1:]
		}
		for i, f := range frames {
			frames[i].Function = describe.Short(f.Function)
		}
		if l.Module == nil {
			t.code[key] = t.location(t.profile.Mapping[0], 0, frames)
		} else {
			t.code[key] = t.location(t.mapping(l.Module), l.Addr-l.Module.Bias, frames)
		}
	}
	return t.child(parent, t.code[key])
}

func (t *tree) location(m *pprof.Mapping, addr uint64, frames []trace.Frame) *pprof.Location {
	p := t.profile
	l := &pprof.Location{ID: uint64(len(p.Location) + 1), Mapping: m, Address: addr}
	for _, f := range frames {
		key := trace.Frame{Function: f.Function, File: f.File}
		if t.functions[key] == nil {
			// Without a SystemName, pprof leaves the name as it is.
			t.functions[key] = &pprof.Function{ID: uint64(len(p.Function) + 1), Name: text.Safe(f.Function), Filename: text.Safe(f.File)}
			p.Function = append(p.Function, t.functions[key])
		}
		l.Line = append(l.Line, pprof.Line{Function: t.functions[key], Line: int64(f.Line)})
	}
	p.Location = append(p.Location, l)
	return l
}

// mapping stands for a file, with the addresses that the file gives. It claims
// to have all its symbols, so that pprof does not look for them again.
func (t *tree) mapping(m *trace.Module) *pprof.Mapping {
	key := [2]string{m.Path, m.BuildID}
	if t.mappings[key] == nil {
		t.mappings[key] = &pprof.Mapping{
			ID: uint64(len(t.profile.Mapping) + 1), Limit: math.MaxInt64, File: text.Safe(m.Path), BuildID: text.Safe(m.BuildID),
			HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true,
		}
		t.profile.Mapping = append(t.profile.Mapping, t.mappings[key])
	}
	return t.mappings[key]
}
