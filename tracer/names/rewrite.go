package names

import (
	"errors"
	"io"
	"slices"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/trace"
)

// maxNamed bounds the memory of what has been named. Naming something again does no harm.
const maxNamed = 1 << 16

// rewriting is one pass over a trace.
type rewriting struct {
	*Namer
	named map[any]bool
	// loaded has the modules of each live process.
	loaded map[int][]*trace.Module
}

// Rewrite copies the trace that was given to [Find], with the names that were found.
// The copy of a damaged trace has what came before the damage, and is cut short too.
func (n *Namer) Rewrite(out io.Writer, in io.Reader) error {
	r := rewriting{Namer: n, named: map[any]bool{}, loaded: map[int][]*trace.Module{}}
	w := trace.NewWriter(out)
	whole, err := each(in, func(event trace.Event) error {
		r.name(event)
		return w.Write(event)
	})
	switch {
	case err != nil:
		return err
	case whole:
		return w.Close()
	}
	return w.Flush()
}

// each reads a trace up to its end or its damage, and reports which of the two it was.
func each(in io.Reader, use func(trace.Event) error) (whole bool, err error) {
	reader, err := trace.NewReader(in)
	events := 0
	for err == nil {
		var event trace.Event
		if event, err = reader.Next(); err == nil {
			err = use(event)
			events++
		}
	}
	if _, damaged := errors.AsType[*trace.DamageError](err); damaged && events > 0 || errors.Is(err, io.EOF) {
		return !damaged, nil
	}
	return false, err
}

func (r *rewriting) binary(m *trace.Module) *symbolize.Binary {
	if m == nil || r.byID[identity(m)] == nil {
		return nil
	}
	return r.byID[identity(m)].binary
}

func (r *rewriting) name(event trace.Event) {
	for reference := range trace.References(event) {
		if stack, ok := reference.(*trace.Stack); ok {
			markReturns(stack)
		}
	}
	for address := range addresses(event) {
		binary := r.binary(lacking(address))
		if binary == nil || r.named[address] {
			continue
		}
		if len(r.named) == maxNamed {
			clear(r.named)
		}
		r.named[address] = true
		switch a := address.(type) {
		case *trace.Location:
			Code(binary, a)
		case *trace.Variable:
			Data(binary, a)
		}
	}
	r.followModules(event)
	if member, ok := event.(*trace.Member); ok && member.Name == "" {
		r.nameMember(member)
	}
}

// markReturns serves a trace from before Location.Returns. There every frame is
// a return address but the innermost, and one that a signal interrupted.
func markReturns(stack *trace.Stack) {
	if slices.ContainsFunc(stack.Locations, func(l *trace.Location) bool { return l.Returns }) {
		return
	}
	for i := 1; i < len(stack.Locations); i++ {
		stack.Locations[i].Returns = !stack.Locations[i-1].Signal
	}
}

func (r *rewriting) followModules(event trace.Event) {
	switch e := event.(type) {
	case *trace.ProcessStart:
		r.loaded[e.PID] = slices.Clone(r.loaded[e.Parent])
	case *trace.Exec, *trace.ProcessExit:
		delete(r.loaded, e.Where().PID)
	case *trace.Load:
		if r.binary(e.Module) != nil {
			r.loaded[e.PID] = append(r.loaded[e.PID], e.Module)
		}
	case *trace.Unload:
		r.loaded[e.PID] = slices.DeleteFunc(r.loaded[e.PID], func(m *trace.Module) bool { return m == e.Module })
	}
}

func (r *rewriting) nameMember(member *trace.Member) {
	for _, m := range r.loaded[member.PID] {
		if m.Start <= member.Addr && member.Addr < m.End && !m.System {
			member.Name = r.binary(m).Member(member.Addr - m.Bias)
		}
	}
}
