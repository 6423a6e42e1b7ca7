package timeline

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

// A timeline keeps everything until it passes one of these budgets. It then gives
// up detail, the oldest and least telling first, and keeps its totals exact.
const (
	// checkEvery is the number of events between two looks at the budgets.
	checkEvery = 1 << 15
	// Up to maxThreads finished threads are kept whole. A trace with more cannot be
	// shown whole anyway, so from then on only the last recentThreads are sure to be.
	maxThreads, recentThreads = 51_000, 4_000
	// maxSpared is the number of eventful threads that each group keeps whole.
	maxSpared = 100
	// Beyond maxSpans, short spans outside teardown merge, but for each thread's last recentSpans.
	maxSpans, recentSpans = 900_000, 16
	// maxHistory bounds each list of things that are over, such as deleted keys. An entry may keep a whole unloaded
	// library's names in memory.
	maxHistory = 10_000
	// maxCalls bounds the calls of a thread that is not yet on its way out.
	maxCalls = 40_000
	// Beyond maxRecords, processes that exited long ago are dropped. Beyond fullRecords, the fold skips to
	// the last endingEvents of the file, which may add endingRecords.
	maxRecords, fullRecords     = 1_000_000, 4_000_000
	endingEvents, endingRecords = 100_000, 1_000_000
	// A thread and a process take as much memory as this many records.
	threadRecords, processRecords = 4, 8
)

type budget struct {
	spent int
	// overflowed reports that threads have been folded.
	overflowed bool
	// spans is the number that the last merge could not go below.
	spans int
	// droppedProcesses and droppedRecords count what was given up, until droppedUntil.
	droppedProcesses, droppedRecords int
	droppedUntil                     time.Duration
	full                             bool
	// reserve is what the fold may keep beyond fullRecords.
	reserve int
}

// spend notes that the fold has done some work, and may have kept as many records.
func (b *Builder) spend(work int) { b.spent += work }

// check keeps the timeline within its budgets. It is called between events.
func (b *Builder) check() {
	if b.spent < checkEvery {
		return
	}
	for _, p := range b.tl.Processes {
		if p.live != nil {
			b.dropHistory(p)
		}
	}
	b.thinSamples()
	b.tl.Notes = dropOld(b, b.tl.Notes, always)
	if len(b.tl.Gaps) > maxHistory {
		b.mergeGaps()
	}
	finished, spans, records := b.measure()
	shortOfRoom := b.overflowed || b.droppedRecords > 0 || records > maxRecords
	if finished > maxThreads || shortOfRoom && finished > 2*recentThreads {
		b.overflowed = true
		b.foldThreads(finished - recentThreads)
		_, spans, records = b.measure()
	}
	if spans > max(maxSpans, b.spans+b.spans/2) {
		b.mergeSpans()
	}
	if records > maxRecords {
		records = b.dropProcesses(records)
	}
	b.full = records+b.spans/2+len(b.tl.Extras) > fullRecords+b.reserve
	// Looking costs time in proportion to what is kept.
	b.spent = -records / 16
}

// measure counts the threads that could be folded, the spans and the other records.
func (b *Builder) measure() (finished, spans, records int) {
	for _, p := range b.tl.Processes {
		records += p.records()
		for _, t := range p.Threads {
			spans += len(t.States)
			if t.foldable() {
				finished++
			}
		}
	}
	return finished, spans, records
}

// mergeGaps replaces the older half of the gaps with one of each kind that covers them all, in every process.
func (b *Builder) mergeGaps() {
	var merged []*trace.Gap
	half := len(b.tl.Gaps) / 2
	for _, g := range b.tl.Gaps[:half] {
		i := slices.IndexFunc(merged, func(m *trace.Gap) bool { return m.Kind == g.Kind })
		if i < 0 {
			i, merged = len(merged), append(merged, &trace.Gap{Kind: g.Kind, Since: g.Since, Text: "many early gaps of kind " + g.Kind.String()})
		}
		m := merged[i]
		m.Since, m.Time, m.Lost = min(m.Since, g.Since), max(m.Time, g.Time), m.Lost+g.Lost
	}
	b.tl.Gaps = append(merged, b.tl.Gaps[half:]...)
}

// admit adds gaps for what the fold itself left out.
func (b *Builder) admit() {
	gap := func(kind trace.GapKind, since, until time.Duration, format string, args ...any) {
		b.tl.Gaps = append(b.tl.Gaps, &trace.Gap{At: trace.At{Time: until}, Kind: kind, Since: since, Text: fmt.Sprintf(format, args...)})
	}
	if b.droppedProcesses > 0 {
		gap(trace.GapDetail, 0, b.droppedUntil, "%d processes that exited normally are counted but not examined, to save memory", b.droppedProcesses)
	}
	if b.droppedRecords > 0 {
		gap(trace.GapDetail, 0, b.droppedUntil, "%d old records, such as deleted keys and unloaded libraries, are counted but not examined, to save memory", b.droppedRecords)
	}
	if b.full {
		b.tl.CutShort = true
		gap(trace.GapLost, b.tl.End, b.tl.End, "the rest of the trace was not read: it needs more than the limit of %d records in memory", fullRecords)
	}
}

// records estimates the memory that a process takes, without its spans.
func (p *Process) records() int {
	n := processRecords + len(p.Modules) + len(p.Keys) + len(p.Exits) + len(p.Dlcloses) + len(p.FailedKeys) + len(p.FailedThreads) +
		len(p.StrayDeletes) + len(p.Throws) + len(p.Extras) + len(p.Shutdowns) + len(p.Startups) +
		(len(p.Lost)+len(p.ran))/8
	if !p.Forked || p.live != nil && p.live.waiting != nil {
		n += len(p.Handlers)
	} else {
		n += len(p.Handlers) - p.inherited
	}
	for _, t := range p.Threads {
		n += threadRecords + len(t.Calls) + len(t.Registrations) + len(t.Joins) + len(t.Attachments) + len(t.Samples)
	}
	for _, g := range p.Groups {
		n += threadRecords + 2*len(g.Calls) + g.Unjoined
	}
	for _, c := range p.Captures {
		n += 1 + len(c.Threads)
	}
	for _, o := range p.Objects {
		n += 2 + len(o.Creations) + len(o.Releases)
	}
	return n
}

// mergeSpans halves the number of spans, with a grain that grows until it has.
func (b *Builder) mergeSpans() {
	for grain := b.tl.End/(1<<20) + 1; ; grain *= 4 {
		b.spans = 0
		for _, p := range b.tl.Processes {
			for _, t := range p.Threads {
				t.merge(grain, b.tl.End, func(*Span) bool { return false })
				b.spans += len(t.States)
			}
		}
		if b.spans <= maxSpans/2 || grain > b.tl.End {
			return
		}
	}
}

// merge joins neighbouring spans before a time into mixed spans no longer than grain,
// within the running phase only. Spans for which stale holds lose their join.
func (t *Thread) merge(grain, before time.Duration, stale func(*Span) bool) {
	phases, kept := t.Phases, t.States[:0]
	for i, s := range t.States {
		if stale(&s) {
			s.Join = nil
		}
		for len(phases) > 1 && phases[0].End < s.End {
			phases = phases[1:]
		}
		if n := len(kept); n > 0 && i < len(t.States)-recentSpans && s.End <= before && phases[0].Phase == Running {
			if last := &kept[n-1]; last.Start >= phases[0].Start && s.End-last.Start <= grain {
				if last.Mixed == nil {
					times := last.Times(last.Start, last.End)
					*last = Span{Start: last.Start, Mixed: &times}
				}
				last.Mixed.Add(s.Times(s.Start, s.End))
				last.End, last.State = s.End, commonest(*last.Mixed)
				continue
			}
		}
		kept = append(kept, s)
	}
	if len(kept) < len(t.States) {
		t.States = slices.Clone(kept)
	}
}

// dropOld removes the older half of the entries that are over from a list that has grown too long.
func dropOld[T any](b *Builder, list []T, over func(T) bool) []T {
	if len(list) <= maxHistory {
		return list
	}
	n := 0
	for _, entry := range list {
		if over(entry) {
			n++
		}
	}
	if n <= maxHistory {
		return list
	}
	n -= maxHistory / 2
	b.droppedRecords, b.droppedUntil = b.droppedRecords+n, b.tl.End
	// A fork may share the array, so it cannot be changed in place.
	kept := make([]T, 0, len(list)-n)
	for _, entry := range list {
		if n > 0 && over(entry) {
			n--
		} else {
			kept = append(kept, entry)
		}
	}
	return kept
}

func always[T any](T) bool { return true }

// dropHistory keeps a process that runs for days, loading and unloading, from growing for ever.
func (b *Builder) dropHistory(p *Process) {
	dropped := b.droppedRecords
	p.Keys = dropOld(b, p.Keys, func(k *Key) bool { return k.Deleted != nil })
	p.StrayDeletes = dropOld(b, p.StrayDeletes, always)
	p.FailedKeys = dropOld(b, p.FailedKeys, always)
	p.FailedThreads = dropOld(b, p.FailedThreads, always)
	p.Throws = dropOld(b, p.Throws, always)
	p.Dlcloses = dropOld(b, p.Dlcloses, func(d *Dlclose) bool { return d.Finished })
	p.Modules = dropOld(b, p.Modules, func(m *Module) bool { return m.Unloaded != nil })
	p.Objects = dropOld(b, p.Objects, func(o *Object) bool { return o.Destroyed })
	for _, m := range p.Modules {
		m.Dlcloses = dropOld(b, m.Dlcloses, always)
	}
	if len(p.Exits) == 0 && len(p.Captures) == 0 {
		p.Extras = dropOld(b, p.Extras, func(e Extra) bool { return e.Call != nil && e.Call.Dlclose != nil })
		if handlers := dropOld(b, p.Handlers, func(r *Registration) bool { return p.ran[r] }); len(handlers) < len(p.Handlers) {
			ran := map[*Registration]bool{}
			for _, r := range handlers {
				if p.ran[r] {
					ran[r] = true
				}
			}
			p.Handlers, p.ran, p.inherited, p.live.waiting, p.live.indexed = handlers, ran, 0, nil, 0
		}
	}
	for t := range p.live.alive {
		t.Attachments = dropOld(b, t.Attachments, func(a Attachment) bool { return a.Detached })
		if len(t.Calls)+len(t.Phases) > maxCalls && t.live.base == Running {
			b.dropCalls(t)
		}
	}
	if b.droppedRecords == dropped {
		return
	}
	p.live.heritage = heritage{}
	clear(p.live.modules)
	for _, m := range p.Modules {
		p.live.modules[m.Module] = m
	}
	kept := map[*Object]bool{}
	for _, o := range p.Objects {
		kept[o] = true
	}
	maps.DeleteFunc(p.live.objects, func(_ objectKey, o *Object) bool { return !kept[o] })
}

// dropCalls drops the older half of a thread's dlclose phases with their calls. That time then counts as running.
func (b *Builder) dropCalls(t *Thread) {
	i := len(t.Phases) / 2
	for i > 0 && t.Phases[i].Phase != Running {
		i--
	}
	cut := t.Phases[i].Start
	n := sort.Search(len(t.Calls), func(i int) bool { return t.Calls[i].Start >= cut })
	b.droppedRecords, b.droppedUntil = b.droppedRecords+n+i, b.tl.End
	t.Calls, t.Phases = slices.Clone(t.Calls[n:]), slices.Clone(t.Phases[i:])
	t.Phases[0].Start = t.Start
}

// dropProcesses drops the oldest processes that exited with no other thread or
// destructor under way, then others that exited, and returns the records left.
func (b *Builder) dropProcesses(records int) int {
	root := b.tl.Processes[0].PID
	for _, quietOnly := range []bool{true, false} {
		b.tl.Processes = slices.DeleteFunc(b.tl.Processes, func(p *Process) bool {
			exited := p.Outcome.Kind == trace.OutcomeExit || p.Next != nil
			quiet := len(p.Threads) <= 1 && p.Outcome.Code == 0
			mayGo := exited && p.PID != root && (quiet || !quietOnly)
			if records <= maxRecords*3/4 || !mayGo {
				return false
			}
			records -= p.records()
			b.droppedProcesses++
			b.droppedUntil = max(b.droppedUntil, p.End)
			if b.byPID[p.PID] == p {
				delete(b.byPID, p.PID)
			}
			// Its children still point to it.
			*p = Process{PID: p.PID, Path: p.Path, Command: p.Command, Start: p.Start, End: p.End, Outcome: p.Outcome, Next: p.Next,
				Threads: []*Thread{{Process: p, Number: 1, TID: p.PID, Group: &Group{}}}}
			return true
		})
	}
	return records
}
