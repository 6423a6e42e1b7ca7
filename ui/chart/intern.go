package chart

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/text"
)

// interned gives each distinct value of one of the chart's tables a single index.
type interned struct {
	strings map[string]Text
	notes   map[Note]int32
	frames  map[Frame]int32
	nodes   map[Node]Stack
	stacks  map[*trace.Stack]Stack
	callees map[callee]Stack
	symbols map[*trace.Location]Text
	looks   map[callLook]Item
}

type callee struct {
	location *trace.Location
	caller   Stack
}

func intern[K comparable, I ~int32](indexes *map[K]I, table *[]K, value K) I {
	return remember(indexes, value, func() I { return add[I](table, value) })
}

// add is intern for a value that is known to be the only one of its kind.
func add[I ~int32, V any](table *[]V, value V) I {
	*table = append(*table, value)
	return I(len(*table) - 1)
}

func remember[K comparable, V any](known *map[K]V, key K, compute func() V) V {
	value, ok := (*known)[key]
	if !ok {
		if value = compute(); *known == nil {
			*known = map[K]V{}
		}
		(*known)[key] = value
	}
	return value
}

func (b *builder) text(s string) Text { return intern(&b.strings, &b.Strings, text.Safe(s)) }

func (b *builder) symbol(l *trace.Location) Text {
	return remember(&b.symbols, l, func() Text { return b.text(text.Short(l.Symbol())) })
}

// factLines joins labels and values, and leaves out the pairs without a value.
func factLines(pairs ...string) string {
	lines := make([]byte, 0, 256)
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			lines = append(append(lines, pairs[i]...), '\t')
			lines = append(append(lines, text.Safe(pairs[i+1])...), '\n')
		}
	}
	return string(lines)
}

func (b *builder) note(stack Stack, origin Origin, facts ...string) int32 {
	return intern(&b.notes, &b.Notes, Note{intern(&b.strings, &b.Strings, factLines(facts...)), stack, origin})
}

// ownNote is note for one that will not come again, and so is not worth remembering.
func (b *builder) ownNote(stack Stack, origin Origin, facts ...string) int32 {
	return add[int32](&b.Notes, Note{add[Text](&b.Strings, factLines(facts...)), stack, origin})
}

// withOrigin returns a copy of a note with another origin.
func (b *builder) withOrigin(index int32, origin Origin) int32 {
	note := b.Notes[index]
	note.Origin = origin
	return add[int32](&b.Notes, note)
}

// origin is zero for what happened before ortrace joined.
func (b *builder) origin(verb string, act timeline.Act) Origin {
	if act.Thread == nil && act.Stack == nil {
		return Origin{}
	}
	return Origin{b.text(verb), int32(b.lane(act.Thread)), act.Time, b.stack(act.Stack)}
}

func (b *builder) stack(s *trace.Stack) Stack {
	if s == nil {
		return 0
	}
	return remember(&b.stacks, s, func() (stack Stack) {
		for _, l := range slices.Backward(s.Locations) {
			stack = b.push(stack, l)
		}
		return stack
	})
}

// push returns a stack with the frames of one more location.
func (b *builder) push(stack Stack, l *trace.Location) Stack {
	if l == nil {
		return stack
	}
	return remember(&b.callees, callee{l, stack}, func() Stack {
		frames, system := text.Frames(l), l.Module != nil && l.Module.System
		for i, f := range slices.Backward(frames) {
			frame := Frame{
				Function: text.Safe(text.Short(f.Function)), File: text.Safe(f.File), Line: f.Line, Module: text.Safe(l.Module.Name()),
				System:  system && !l.Signal || text.Standard(f.Function, f.File),
				Inlined: i < len(frames)-1, Guessed: l.Guessed,
			}
			stack = intern(&b.nodes, &b.Stacks, Node{intern(&b.frames, &b.Frames, frame), stack})
		}
		return stack
	})
}
