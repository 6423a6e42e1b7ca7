package evidence

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

const (
	// maxHistory bounds the finished destructors that are looked at, the latest first.
	maxHistory = 20_000
	maxTouches = 32
	// fewDestructors is the number up to which each is read as deeply as a frame.
	fewDestructors = 32
	damage         = disasm.Write | disasm.Clear | disasm.Free
)

func access(a disasm.Access) trace.Access {
	var out trace.Access
	for from, to := range map[disasm.Access]trace.Access{
		disasm.Read: trace.AccessRead, disasm.Address: trace.AccessRead, disasm.Compute: trace.AccessRead,
		disasm.Write: trace.AccessWrite, disasm.Clear: trace.AccessClear,
		disasm.Free: trace.AccessFree, disasm.Test: trace.AccessTest, disasm.GetKey: trace.AccessGetKey, disasm.SetKey: trace.AccessSetKey,
	} {
		if a&from != 0 {
			out |= to
		}
	}
	return out
}

// effect returns what a function does with its first argument.
func (p *program) effect(at trace.At, fn *disasm.Function) *trace.Effect {
	const maxObject = 1 << 20
	e := &trace.Effect{At: at, Function: p.space.Function(fn.Entry)}
	var all disasm.Access
	for _, ref := range fn.Refs {
		if d := ref.Data; d.Base == disasm.Argument && d.ID == 0 {
			all |= ref.Access &^ disasm.Test
			if d.Loads == 0 {
				all |= ref.Access
			}
			e.Follows = e.Follows || ref.Access != disasm.Address
			if ref.Access != disasm.Compute && d.Offset >= 0 && d.Offset < maxObject {
				e.Reach = max(e.Reach, uint64(d.Offset)+p.wordSize())
			}
		}
	}
	e.Argument = access(all)
	return e
}

// history returns the destructors that may have torn down what a thread uses, the likeliest
// first. Those without an object are known by their code alone, so they must not be left out.
func (c *collector) history(victim *Thread) []*trace.Call {
	calls := slices.Clone(c.Finished[max(0, len(c.Finished)-maxHistory):])
	calls = append(calls, victim.Finished[max(0, len(victim.Finished)-maxHistory):]...)
	for _, t := range c.Threads {
		if t != victim && len(calls) < 3*maxHistory {
			calls = append(calls, t.Running...)
		}
	}
	slices.Reverse(calls)
	slices.SortStableFunc(calls, func(a, b *trace.Call) int { return int(min(a.Object.Addr, 1)) - int(min(b.Object.Addr, 1)) })
	return calls
}

// effects emits what the destructors did to data near that which the victim uses. It
// returns, sorted, the addresses outside any variable that a use is worth comparing with.
func (c *collector) effects(victim *Thread, u *uses) (heap []uint64) {
	used := make([]uint64, 0, len(u.list))
	for _, use := range u.list {
		used = append(used, use.Data.Addr)
	}
	history := c.history(victim)
	// libc finds its heap corrupt only later. Then a destructor that has finished may be the one that used a dead object.
	var destroyed []uint64
	if c.Capture.Signal == int(unix.SIGABRT) {
		for _, call := range history {
			destroyed = append(destroyed, call.Object.Addr)
		}
	}
	slices.Sort(used)
	slices.Sort(destroyed)
	limit := c.reader.Spent() + historyBudget
	done := map[[2]uint64]bool{}
	for _, call := range history {
		if call.Function == nil || done[[2]uint64{call.Function.Addr, call.Object.Addr}] {
			continue
		}
		done[[2]uint64{call.Function.Addr, call.Object.Addr}] = true
		heap = append(heap, call.Object.Addr, call.Held[0], call.Held[1])
		nearby := call.Object.Addr != 0 && within(used, call.Object.Addr) || call.Held[0] >= near && within(used, call.Held[0])
		if !c.own(call.Function.Addr) || c.reader.Spent() > limit && !nearby || len(done) > maxHistory/4 {
			continue
		}
		budget := destructorBudget / 4
		if call.Object.Addr == 0 || len(history) <= fewDestructors {
			budget = frameBudget
		}
		fn := c.reader.Function(call.Function.Addr, budget)
		effect := c.effect(c.At, fn)
		for _, touch := range c.touches(victim, call, fn) {
			// A block that went back to the kernel is known by the fault, however large it was.
			unmapped := touch.Value != 0 && c.Capture.Fault-touch.Value < 1<<30 && !c.readable(touch.Value)
			foreign := touch.Data.Addr-call.Object.Addr >= effect.Reach && within(destroyed, touch.Data.Addr)
			inUse := within(used, touch.Data.Addr) || touch.Value != 0 && within(used, touch.Value)
			matters := inUse || unmapped || foreign
			if matters && len(effect.Touches) < maxTouches {
				touch.Data = c.pointer(victim, touch.Data.Addr)
				effect.Touches, heap = append(effect.Touches, touch), append(heap, touch.Value, touch.Data.Addr)
			}
		}
		if nearby || len(effect.Touches) > 0 {
			c.emit(effect)
		}
	}
	heap = append(heap, c.shutdownEffects(victim, used)...)
	for _, key := range c.Keys {
		heap = append(heap, key.Holder.Addr)
	}
	slices.Sort(heap)
	return slices.DeleteFunc(heap, func(addr uint64) bool { return addr < near })
}

func (c *collector) readable(addr uint64) bool {
	_, ok := c.word(addr)
	return ok
}

// touches returns the variables, and the fields of its own object, that one call of a destructor writes or frees.
func (c *collector) touches(victim *Thread, call *trace.Call, fn *disasm.Function) []trace.Touch {
	var touches []trace.Touch
	for _, ref := range fn.Refs {
		a := ref.Access & damage
		if ref.Data.Loads > 0 {
			a &= disasm.Free // Other writes leave the variable itself as it was.
		}
		local := ref.Data.Base == disasm.ThreadLocal || ref.Data.Base == disasm.ThreadPointer
		ofAnotherThread := local && call.TID != victim.TID
		ofNoObject := ref.Data.Base == disasm.Argument && call.Object.Addr == 0
		if a == 0 || ofAnotherThread || ofNoObject {
			continue
		}
		tr := c.evaluate(victim, &scope{call: call}, ref.Data)
		if !tr.rooted {
			continue
		}
		i := slices.IndexFunc(touches, func(t trace.Touch) bool { return t.Data.Addr == tr.steps[0] })
		if i < 0 {
			i, touches = len(touches), append(touches, trace.Touch{Data: trace.Pointer{Addr: tr.steps[0]}, Part: true})
		}
		touches[i].Part = touches[i].Part && ref.Data.Loads > 1
		touches[i].Access |= access(a)
		if len(tr.steps) > 1 && tr.steps[1] >= 1<<16 && (touches[i].Value == 0 || ref.Data.Loads == 1) {
			touches[i].Value = tr.steps[1] - uint64(ref.Data.Then[0])
		}
	}
	return touches
}
