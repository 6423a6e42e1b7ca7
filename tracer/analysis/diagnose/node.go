package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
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

// nodeCrash: an addon called into Node with what it had kept of an environment that has ended.
func (p *process) nodeCrash() *draft {
	if p.victim == nil {
		return nil
	}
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
			return p.afterEnvironment(c, entry, spots(all[i:]), calledByNode)
		}
	}
	return nil
}

func (p *process) afterEnvironment(
	c *timeline.ShutdownCall, entry *trace.Location, users []spot, calledByNode bool,
) *draft {
	addon := firstOf(users).module()
	d := &draft{identity: []string{"node", firstOf(users).stable()}}
	d.cite(c, judgement("the call was given a handle of that environment"))
	d.Title = "an addon used an environment that had ended"
	users = slices.DeleteFunc(users, func(s spot) bool { return s.module() == entry.Module })
	d.say("%s called %s after node::FreeEnvironment, on %s, had begun to free what its environment gave %s. %s",
		p.victimAmong(users), function(entry), briefly(c.Thread), addon.Name(), p.died())
	d.add(p.started(p.victim.Thread), p.shutdownStep(c, ""))
	d.Parties = []string{firstOf(users).name(), addon.Name(), entry.Symbol()}
	switch {
	case calledByNode:
		d.Fix = "keep references for each environment, with napi_set_instance_data, and not in a static."
		return p.blame(d, likely)
	case p.victim.Call != nil:
		d.add(p.began(p.victim.Call), ran(p.victim.Call, "%s began", destructor(p.victim.Call)))
	}
	d.Fix = addonFix(p.victim.Act)
	return p.blame(d, linked)
}

// addonFix picks the remedy by where the use of an ended environment came from.
func addonFix(use timeline.Act) string {
	if use.Call != nil {
		return "release it in a hook added with napi_add_env_cleanup_hook, or keep it with napi_set_instance_data."
	}
	return "stop and join the thread in a hook added with napi_add_env_cleanup_hook, " +
		"or in its thread-safe function's finaliser."
}

// handleLeftOpen: Node closes a Worker's event loop after its
// environment, and aborts if a handle on that is still open.
func (p *process) handleLeftOpen() *draft {
	if p.victim == nil || p.end.Signal != sigABRT || !under(p.victim.Stack, oneOf("node::CheckedUvLoopClose")) {
		return nil
	}
	d := &draft{identity: []string{"node", "handle"}}
	var addons []string
	for _, m := range p.Modules {
		if isAddon(m.Module) {
			addons = append(addons, m.Name())
		}
	}
	if len(addons) == 0 {
		return nil
	}
	d.cite(p.victim, judgement("the handle is an addon's"))
	d.Title, d.Parties = "a libuv handle was still open when its Worker ended", addons
	d.say("%s ended its Worker, and node::CheckedUvLoopClose found a handle open on the event loop.",
		thread(p.victim.Thread))
	d.say("Node closes its own, so it is most likely an addon's: %s. %s", describe.Some(addons, 3), p.died())
	d.Fix = "call uv_close on the handle in a hook added with napi_add_async_cleanup_hook, " +
		"and end the hook from its callback."
	return p.blame(d, direct)
}

// nodeHang: a cleanup hook joins a thread that is blocked on a full queue, which only the event loop could empty.
func (p *process) nodeHang(hangs []hang) *draft {
	for _, h := range hangs {
		full := blocked(h.last()) && under(h.last().Stack, oneOf("napi_call_threadsafe_function"))
		hookWaits := h.call != nil && endsEnvironment(h.call) && len(h.threads) >= 2
		if !hookWaits || !full || !p.stalled(h) {
			continue
		}
		hook, producer := h.head(), h.last()
		inAddon := func(c *timeline.ThreadCapture) []spot {
			return slices.DeleteFunc(spots(p.calls(c)), func(s spot) bool { return s.module() == h.call.Function.Module })
		}
		d := p.newHang(h, "queue", producer)
		d.identity = []string{"node", "queue", firstOf(inAddon(producer)).stable()}
		d.say("node::FreeEnvironment has called %s, which is blocked %s.",
			cmp.Or(lineage(inAddon(hook)), "a cleanup hook"), p.parked(hook))
		d.say("%s is blocked in napi_call_threadsafe_function on a full queue.",
			d.describe([]*timeline.Thread{producer.Thread}))
		d.say("Only the event loop empties that, and it does not turn during a cleanup hook.")
		d.add(p.started(producer.Thread), p.shutdownStep(h.call, ""), p.waits(hook), p.waits(producer))
		d.Parties = append(d.Parties, firstOf(inAddon(hook)).name())
		d.Fix = "call napi_release_threadsafe_function with napi_tsfn_abort before the join, " +
			"which makes every blocked call return."
		return d
	}
	return nil
}

// adviseAddon replaces the fix for an unloaded library where that is an addon, whose author does not call dlclose.
func (p *process) adviseAddon(d *draft) {
	unloadedAddon := func(m *timeline.Module) bool {
		return m.Unloaded != nil && isAddon(m.Module) && slices.Contains(d.Parties, m.Name())
	}
	if d.Class != "code-unloaded" || !slices.ContainsFunc(p.Modules, unloadedAddon) {
		return
	}
	d.Fix = "link the addon with -Wl,-z,nodelete: Node unloads it when the last Worker that loaded it ends."
	if v := p.victim; v != nil && isAddon(moduleOf(v.Thread.Entry())) {
		d.Fix = "stop and join the thread in a hook added with napi_add_env_cleanup_hook, or " + d.Fix
	}
}
