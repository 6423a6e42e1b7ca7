package diagnose

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Node ends an environment, the main one or a Worker's, in FreeEnvironment. That runs the cleanup hooks while the event
// loop no longer turns, and then frees all that N-API has handed out. A Worker's also unloads
// the addons that it loaded.

func isAddon(m *trace.Module) bool { return strings.HasSuffix(m.Name(), ".node") }

func endsEnvironment(c *timeline.ShutdownCall) bool {
	return c.Function.Symbol() == "node::FreeEnvironment"
}

// deadEnvironment is an addon's call into Node with what it had kept of an environment that has ended.
type deadEnvironment struct {
	ending *timeline.ShutdownCall
	// entry is the function of Node that was called, and users the frames from the addon's outwards.
	entry *trace.Location
	users []spot
	// calledByNode reports that the addon was running for another environment.
	calledByNode bool
}

func (p *process) nodeCrash() *draft {
	all := p.failingLocations()
	i := slices.IndexFunc(all, func(l *trace.Location) bool { return isAddon(l.Module) && !l.Guessed })
	if i < 1 {
		return nil
	}
	addon, entry := p.Module(all[i].Module), all[i-1]
	for _, c := range slices.Backward(p.Shutdowns) {
		victimInside := c.Thread == p.victim.Thread && !c.Finished
		endedItsHost := endsEnvironment(c) && entry.Module == c.Function.Module
		if addon == nil || !endedItsHost || victimInside {
			continue
		}
		// Node runs other environments' code on other threads, and an addon may have a bug of its own there.
		calledByNode := slices.ContainsFunc(all[i:], func(l *trace.Location) bool { return l.Module == entry.Module })
		if addon.Loaded.Thread == c.Thread || c.Thread.IsMain() && !calledByNode {
			return p.afterEnvironment(deadEnvironment{c, entry, spots(all[i:]), calledByNode})
		}
	}
	return nil
}

func (p *process) afterEnvironment(f deadEnvironment) *draft {
	d := newDraft(f, "node", firstOf(f.users).stable())
	d.cite(f.ending, judgement("the call was given a handle of that environment"))
	if f.calledByNode {
		return p.blame(d, likely)
	}
	return p.blame(d, linked)
}

// openHandle is a handle on a Worker's event loop that one of some addons has left open.
type openHandle struct{ addons []string }

// handleLeftOpen: Node closes a Worker's event loop after its
// environment, and aborts if a handle on that is still open.
func (p *process) handleLeftOpen() *draft {
	if p.victim == nil || p.end.Signal != sigABRT || !under(p.victim.Stack, oneOf("node::CheckedUvLoopClose")) {
		return nil
	}
	var addons []string
	for _, m := range p.Modules {
		if isAddon(m.Module) {
			addons = append(addons, m.Name())
		}
	}
	if len(addons) == 0 {
		return nil
	}
	d := newDraft(openHandle{addons}, "node", "handle")
	return p.blame(d.cite(p.victim, judgement("the handle is an addon's")), direct)
}

// fullQueue is a cleanup hook that joins a thread blocked on a full queue, which only the event loop could empty.
type fullQueue struct {
	hang
	hook []spot
}

func (p *process) nodeHang(hangs []hang) *draft {
	for _, h := range hangs {
		full := blocked(h.last()) && under(h.last().Stack, oneOf("napi_call_threadsafe_function"))
		hookWaits := h.call != nil && endsEnvironment(h.call) && len(h.threads) >= 2
		if !hookWaits || !full || !p.stalled(h) {
			continue
		}
		inAddon := func(c *timeline.ThreadCapture) []spot {
			return slices.DeleteFunc(spots(p.calls(c)), func(s spot) bool { return s.module() == h.call.Function.Module })
		}
		return h.endless(fullQueue{h, inAddon(h.head())}, "node", "queue", firstOf(inAddon(h.last())).stable())
	}
	return nil
}
