package diagnose

import (
	"cmp"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
)

const deadEnvironmentTitle = "an addon used an environment that had ended"

func (f deadEnvironment) tell(w *wording) {
	v, addon := w.victim, firstOf(f.users).module().Name()
	users := slices.DeleteFunc(slices.Clone(f.users), func(s spot) bool { return s.module() == f.entry.Module })
	w.Title = deadEnvironmentTitle
	w.say("%s called %s after node::FreeEnvironment, on %s, had begun to free what its environment gave %s. %s",
		w.victimAmong(users), function(f.entry), briefly(f.ending.Thread), addon, w.died())
	w.add(w.started(v.Thread), w.shutdownStep(f.ending))
	w.name(firstOf(users).name(), addon, f.entry.Symbol())
	if f.calledByNode {
		w.Fix = "keep references for each environment, with napi_set_instance_data, and not in a static."
		return
	}
	w.add(w.began(v.Call), entered(v.Call))
	w.Fix = addonFix(v.Act)
}

// addonFix picks the remedy by where the use of an ended environment came from.
func addonFix(use timeline.Act) string {
	if use.Call != nil {
		return "release it in a hook added with napi_add_env_cleanup_hook, or keep it with napi_set_instance_data."
	}
	return "stop and join the thread in a hook added with napi_add_env_cleanup_hook, " +
		"or in its thread-safe function's finaliser."
}

// adviseAddon replaces the fix for an unloaded library where that is an addon, whose author does not call dlclose.
func (w *wording) adviseAddon() {
	unloadedAddon := func(m *timeline.Module) bool {
		return m.Unloaded != nil && isAddon(m.Module) && slices.Contains(w.Parties, m.Name())
	}
	if !slices.ContainsFunc(w.Modules, unloadedAddon) {
		return
	}
	w.Fix = "link the addon with -Wl,-z,nodelete: Node unloads it when the last Worker that loaded it ends."
	if v := w.victim; v != nil && isAddon(moduleOf(v.Thread.Entry())) {
		w.Fix = "stop and join the thread in a hook added with napi_add_env_cleanup_hook, or " + w.Fix
	}
}

func (f openHandle) tell(w *wording) {
	w.Title = "a libuv handle was still open when its Worker ended"
	w.say("%s ended its Worker, and node::CheckedUvLoopClose found a handle open on the event loop.",
		thread(w.victim.Thread))
	w.say("Node closes its own, so it is most likely an addon's: %s. %s", describe.Some(f.addons, 3), w.died())
	w.Fix = "call uv_close on the handle in a hook added with napi_add_async_cleanup_hook, " +
		"and end the hook from its callback."
	w.name(f.addons...)
}

func (f fullQueue) tell(w *wording) {
	hook, producer := f.head(), f.last()
	w.tellEndless(producer)
	w.say("node::FreeEnvironment has called %s, which is blocked %s.",
		cmp.Or(lineage(f.hook), "a cleanup hook"), w.parked(hook))
	w.say("%s is blocked in napi_call_threadsafe_function on a full queue.", w.list(producer.Thread))
	w.say("Only the event loop empties that, and it does not turn during a cleanup hook.")
	w.add(w.started(producer.Thread), w.shutdownStep(f.call), w.waits(hook), w.waits(producer))
	w.name(firstOf(f.hook).name())
	w.Fix = "call napi_release_threadsafe_function with napi_tsfn_abort before the join, " +
		"which makes every blocked call return."
}
