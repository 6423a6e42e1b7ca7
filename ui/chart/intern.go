package chart

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/text"
)

// interned gives each distinct value of one of the chart's tables a single index.
type interned struct {
	strings   map[string]Text
	notes     map[Note]int32
	frames    map[Frame]int32
	nodes     map[Node]Stack
	stacks    map[*trace.Stack]Stack
	locations map[*trace.Location][]int32
	symbols   map[*trace.Location]Text
	looks     map[callLook]Item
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
		value = compute()
		if *known == nil {
			*known = map[K]V{}
		}
		(*known)[key] = value
	}
	return value
}

func (b *builder) text(s string) Text { return intern(&b.strings, &b.Strings, text.Safe(s)) }

func (b *builder) symbol(l *trace.Location) Text {
	return remember(&b.symbols, l, func() Text { return b.text(describe.Short(l.Symbol())) })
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

// A chart shows the innermost maxFrames of a stack. Once it has maxNodes, it takes in no more stacks.
const maxFrames, maxNodes = 256, 1 << 20

func (b *builder) stack(s *trace.Stack) Stack {
	if s == nil || b.stacks[s] == 0 && len(b.Stacks) >= maxNodes {
		return 0
	}
	return remember(&b.stacks, s, func() (stack Stack) {
		shown := 0
		for frames := 0; shown < len(s.Locations) && frames < maxFrames; shown++ {
			frames += len(b.framesOf(s.Locations[shown]))
		}
		for _, l := range slices.Backward(s.Locations[:shown]) {
			stack = b.push(stack, l)
		}
		return stack
	})
}

// push returns a stack with the frames of one more location.
func (b *builder) push(stack Stack, l *trace.Location) Stack {
	if len(b.Stacks) >= maxNodes+2*maxFrames {
		return 0
	}
	for _, frame := range slices.Backward(b.framesOf(l)) {
		stack = intern(&b.nodes, &b.Stacks, Node{frame, stack})
	}
	return stack
}

// framesOf returns the indexes of a location's frames, innermost first.
func (b *builder) framesOf(l *trace.Location) []int32 {
	if l == nil {
		return nil
	}
	return remember(&b.locations, l, func() (indexes []int32) {
		frames, system := describe.Frames(l), l.Background()
		for i, f := range frames {
			indexes = append(indexes, intern(&b.frames, &b.Frames, Frame{
				Function: text.Safe(describe.Short(f.Function)), File: text.Safe(text.Tail(f.File)), Line: f.Line,
				Module:  text.Safe(text.Tail(l.Module.Name())),
				System:  system && !l.Signal || describe.Standard(f.Function, f.File),
				Inlined: i < len(frames)-1, Guessed: l.Guessed,
			}))
		}
		return indexes
	})
}
