// Package profile turns a timeline into a pprof profile. It is internal to ortrace.
// docs/pprof.md describes the profile.
package profile

import (
	"cmp"
	"io"
	"math"
	"slices"
	"strconv"
	"time"

	pprof "github.com/google/pprof/profile"
	"github.com/klauspost/compress/gzip"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/internal/stopping"
	"github.com/ortrace/ortrace/ui/text"
)

// maxThreads is the number of threads that keep a frame and a tid of their own. The rest share them by routine.
const maxThreads = 2000

// Filter selects a part of a timeline. The zero value selects all of it.
type Filter struct {
	// Start and End bound the time, and spans are cut at both. An End of 0 is no bound.
	Start, End time.Duration
	// Threads and Groups are the only ones to include, unless both are empty.
	Threads []*timeline.Thread
	Groups  []*timeline.Group
}

// Write writes the profile of a whole timeline, compressed as pprof expects.
func Write(w io.Writer, tl *timeline.Timeline, findings []trace.Finding) error {
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // Only a bad level is an error.
	if err := Build(tl, findings, Filter{}).WriteUncompressed(zipped); err != nil {
		return err
	}
	return zipped.Close()
}

// Build returns the profile of a part of a timeline. The caller may change it.
func Build(tl *timeline.Timeline, findings []trace.Finding, filter Filter) *pprof.Profile {
	b := &builder{start: min(max(filter.Start, 0), tl.End), end: math.MaxInt64, owners: map[*timeline.Thread]*owner{}, shared: map[owner]*owner{}}
	if filter.End > 0 {
		b.end = max(filter.End, b.start)
	}
	length := min(b.end, tl.End) - b.start
	p := &pprof.Profile{
		SampleType: []*pprof.ValueType{
			{Type: "wall", Unit: "nanoseconds"}, {Type: "teardown", Unit: "nanoseconds"}, {Type: "events", Unit: "count"},
			{Type: "findings", Unit: "count"}, {Type: "critical", Unit: "nanoseconds"},
		},
		DefaultSampleType: "wall",
		PeriodType:        &pprof.ValueType{Type: "wall", Unit: "nanoseconds"},
		Period:            1,
		TimeNanos:         tl.Begin.UnixNano + int64(b.start),
		DurationNanos:     int64(length),
	}
	b.tree = newTree(p, tl.Root())

	threads, groups := slices.Clone(filter.Threads), map[*timeline.Group]bool{}
	for _, g := range filter.Groups {
		groups[g] = true
	}
	all := len(threads)+len(groups) == 0
	for _, process := range tl.Processes {
		if all {
			threads = append(threads, process.Threads...)
		}
	}
	threads = slices.DeleteFunc(threads, func(t *timeline.Thread) bool { return t.Group != nil || t.End < b.start || t.Start >= b.end })
	var total float64
	for _, t := range threads {
		total += float64(min(t.End, b.end) - max(t.Start, b.start))
	}
	b.samples = newSamples(b.tree, length, total)
	for _, t := range b.assignOwners(threads) {
		b.addThread(t)
	}
	for _, process := range tl.Processes {
		b.addEvents(process)
		for _, g := range process.Groups {
			if all || groups[g] {
				b.addGroup(process, g)
			}
		}
	}
	for _, path := range stopping.NewPaths(tl).Outermost() {
		for step := range stopping.Leaves(path) {
			b.addStretch(step.Stretch, criticalValue)
		}
	}
	p.Sample = b.samples.export()
	if all && filter.End == 0 {
		p.Sample = append(p.Sample, b.findingSamples(tl, findings)...)
	}

	for _, f := range findings {
		p.Comments = append(p.Comments, text.Safe(headline(f)+" "+f.Summary))
	}
	for _, gap := range tl.Gaps[:min(len(tl.Gaps), 10)] {
		p.Comments = append(p.Comments, text.Safe("gap: "+gap.Text))
	}
	return p
}

type builder struct {
	start, end time.Duration
	tree       *tree
	samples    *samples
	// owners has the selected threads.
	owners map[*timeline.Thread]*owner
	shared map[owner]*owner
}

// owner is a thread, or several alike, as the samples know it.
type owner struct {
	root           *node
	thread, object string
	// tid is 0 for several threads.
	pid, tid int
	phases   [timeline.Exited]*node
}

func (b *builder) processNode(p *timeline.Process) *node {
	return b.tree.named(nil, p.Name()+" (pid "+strconv.Itoa(p.PID)+")")
}

// assignOwners gives the threads their owners, and returns them without repeats.
func (b *builder) assignOwners(threads []*timeline.Thread) []*timeline.Thread {
	var shortest time.Duration = -1
	if len(threads) > maxThreads {
		lives := make([]time.Duration, len(threads))
		for i, t := range threads {
			lives[i] = t.End - t.Start
		}
		slices.Sort(lives)
		shortest = lives[len(lives)-maxThreads/10]
	}
	return slices.DeleteFunc(threads, func(t *timeline.Thread) bool {
		if b.owners[t] != nil {
			return true
		}
		object := ""
		if t.Object != nil {
			object = describe.Object(t.Object)
		}
		if t.IsMain() || t.End-t.Start > shortest {
			b.owners[t] = &owner{
				root:   b.tree.named(b.processNode(t.Process), describe.Thread(t)),
				thread: describe.Label(t), object: object, pid: t.Process.PID, tid: t.TID,
			}
		} else {
			b.owners[t] = b.share(t.Process, t.Entry(), t.Created.Stack, object)
		}
		return false
	})
}

func (b *builder) share(p *timeline.Process, entry *trace.Location, created *trace.Stack, object string) *owner {
	name := "other threads"
	if routine := describe.Routine(entry, created); routine != "" {
		name = "threads (" + routine + ")"
	}
	o := owner{root: b.tree.named(b.processNode(p), name), thread: name, object: object, pid: p.PID}
	if b.shared[o] == nil {
		b.shared[o] = new(o)
	}
	return b.shared[o]
}

// callNode returns the frames of a destructor and of those around it.
func (b *builder) callNode(phase *node, c *timeline.Call) *node {
	if c == nil {
		return phase
	}
	parent := b.callNode(phase, c.Parent)
	if d := c.Dlclose; d != nil && (c.Parent == nil || c.Parent.Dlclose != d) {
		parent = b.tree.stack(parent, d.Stack)
	}
	// Many globals share one destructor, such as ~unique_ptr.
	if v := c.Object.Variable; c.Kind != trace.KeyDestructor && v != nil && v.Name+v.Maker != "" {
		parent = b.tree.named(parent, "destroy "+describe.Short(describe.Data(c.Object)))
	}
	return b.tree.function(parent, c.Function)
}

// spanNode adds the frame of a shutdown call or a signal handler. The outermost call comes with its callers.
func (b *builder) spanNode(parent *node, s stopping.Span, outermost bool) (*node, kind) {
	switch {
	case s.Signal != nil:
		return b.tree.function(b.tree.named(parent, trace.SignalName(s.Signal.Number)), s.Function), kindSignal
	case outermost && s.Call.Stack != nil:
		return b.tree.stack(parent, s.Call.Stack), kindShutdown
	}
	return b.tree.function(parent, s.Function), kindShutdown
}

func (b *builder) phaseNode(o *owner, phase timeline.Phase) *node {
	if o.phases[phase] == nil {
		o.phases[phase] = b.tree.named(o.root, phase.String())
	}
	return o.phases[phase]
}

// addStretch adds the time of a stretch to one of the values.
func (b *builder) addStretch(s stopping.Stretch, value int) {
	o := b.owners[s.Thread]
	if o == nil || s.End <= b.start || s.Start >= b.end {
		return
	}
	k := key{owner: o, phase: s.Phase, node: b.phaseNode(o, s.Phase)}
	if s.Call != nil {
		k.node, k.kind = b.callNode(k.node, s.Call), kind(s.Call.Kind)+firstDestructor
	}
	for i, span := range s.Spans {
		k.node, k.kind = b.spanNode(k.node, span, i == 0 && s.Call == nil)
	}
	if s.Stack() != nil {
		k.node = b.tree.inside(k.node, s)
	} else if s.Function() == nil && s.Phase <= timeline.Shutdown && s.Thread.Entry() != nil {
		k.node = b.tree.function(k.node, s.Thread.Entry())
	}
	if s.Span.Join != nil {
		k.node, k.kind = b.tree.named(k.node, "pthread_join"), cmp.Or(k.kind, kindJoin)
	}
	for start, end := range b.samples.slices(max(s.Start, b.start), min(s.End, b.end)) {
		b.addTimes(k, start, value, s.Span.Times(start, end))
	}
}

func (b *builder) addThread(t *timeline.Thread) {
	o := b.owners[t]
	for s := range stopping.Stretches(t) {
		if s.Start >= b.end {
			break
		}
		b.addStretch(s, wallValue)
	}
	for _, c := range t.Calls {
		if c.Start >= b.start && c.Start < b.end {
			phase, state := moment(t, c.Start)
			k := key{o, b.callNode(b.phaseNode(o, phase), c), phase, state, kind(c.Kind) + firstDestructor}
			b.samples.add(k, c.Start, eventsValue, 1)
		}
	}
	for _, r := range t.Registrations {
		b.addEvent(t.Process, r.Act, kindRegister, "")
	}
	for _, j := range t.Joins {
		b.addEvent(t.Process, j.Act, kindJoin, "pthread_join")
	}
}

// moment returns a thread's phase and state, at the very end of its life too.
func moment(t *timeline.Thread, at time.Duration) (timeline.Phase, trace.State) {
	if m := t.At(at); m.Phase != timeline.Exited {
		return m.Phase, m.Span.State
	}
	return t.Phases[len(t.Phases)-1].Phase, t.States[len(t.States)-1].State
}

func (b *builder) addTimes(k key, start time.Duration, value int, times timeline.StateTimes) {
	for state, d := range times {
		k.state = trace.State(state)
		if d > 0 {
			b.samples.add(k, start, value, int64(d))
		}
	}
}

// addEvent counts something that a selected thread did, unless p only inherited it.
func (b *builder) addEvent(p *timeline.Process, act timeline.Act, what kind, frame string) {
	o := b.owners[act.Thread]
	if o == nil || act.Thread.Process != p || act.Time < b.start || act.Time >= b.end {
		return
	}
	phase, state := moment(act.Thread, act.Time)
	n := b.tree.stack(b.tree.named(o.root, phase.String()), act.Stack)
	if frame == "" {
		frame = what.String()
	}
	b.samples.add(key{o, b.tree.named(n, frame), phase, state, what}, act.Time, eventsValue, 1)
}

func (b *builder) addEvents(p *timeline.Process) {
	for _, t := range p.Threads[1:] {
		b.addEvent(p, t.Created, kindThreadCreate, "pthread_create")
	}
	for _, r := range p.Handlers {
		b.addEvent(p, r.Act, kindRegister, "")
	}
	for _, k := range p.Keys {
		b.addEvent(p, k.Created, kindKeyCreate, "pthread_key_create")
		if k.Deleted != nil {
			b.addEvent(p, *k.Deleted, kindKeyDelete, "pthread_key_delete")
		}
	}
	for _, m := range p.Modules {
		b.addEvent(p, m.Loaded, kindLoad, "load "+m.Name())
		if m.Unloaded != nil {
			b.addEvent(p, m.Unloaded.Act, kindUnload, "unload "+m.Name())
		}
	}
	for _, d := range p.Dlcloses {
		b.addEvent(p, d.Act, kindDlclose, "dlclose()")
	}
	for _, e := range p.Exits {
		b.addEvent(p, e.Act, kindExit, "")
	}
	for _, s := range p.Signals {
		b.addEvent(p, timeline.Act{Time: s.Taken, Thread: s.Thread}, kindSignal, trace.SignalName(s.Number))
	}
	for _, c := range p.Shutdowns {
		b.addEvent(p, c.Act, kindShutdown, "")
	}
	for _, t := range p.Throws {
		b.addEvent(p, t.Act, kindThrow, "throw "+t.Type)
	}
	for _, o := range p.Objects {
		for _, use := range o.Creations {
			b.addEvent(p, use.Began(), kindObjectCreate, "create "+o.Runtime+" "+o.Type)
		}
		for _, use := range o.Releases {
			b.addEvent(p, use.Act, kindObjectRelease, "release "+o.Runtime+" "+o.Type)
		}
	}
}

// addGroup spreads the totals of folded threads evenly over the time in which they lived.
func (b *builder) addGroup(p *timeline.Process, g *timeline.Group) {
	entry := g.Entry()
	o, length := b.share(p, entry, g.Stack, ""), max(g.End-g.Start, 1)
	// A share is the difference of two rounded running totals, so the shares add up exactly.
	share := func(total int64, start, end time.Duration) int64 {
		until := func(t time.Duration) int64 {
			if t-g.Start >= length {
				return total
			}
			return int64(float64(total) * (float64(t-g.Start) / float64(length)))
		}
		return until(end) - until(start)
	}
	spread := func(times *[timeline.Exited]timeline.StateTimes, call *timeline.CallTotal) {
		events := 0
		if call != nil {
			events = call.Count
		}
		for i, states := range times {
			phase := timeline.Phase(i)
			// Calls that took no time still count, in the last phase if in no other.
			if states.Sum() == 0 && (events == 0 || phase != timeline.Exited-1) {
				continue
			}
			k := key{owner: o, phase: phase, node: b.tree.named(o.root, phase.String())}
			if call != nil {
				k.node, k.kind = b.tree.function(k.node, call.Function), kind(call.Kind)+firstDestructor
			} else if phase <= timeline.Shutdown && entry != nil {
				k.node = b.tree.function(k.node, entry)
			}
			for start, end := range b.samples.slices(max(g.Start, b.start), min(g.Start+length, b.end)) {
				var part timeline.StateTimes
				for state, d := range states {
					part[state] = time.Duration(share(int64(d), start, end))
				}
				b.addTimes(k, start, wallValue, part)
				if n := share(int64(events), start, end); n > 0 {
					b.samples.add(k, start, eventsValue, n)
				}
			}
			events = 0
		}
	}
	spread(&g.Times, nil)
	for _, call := range g.Calls {
		spread(&call.Times, call)
	}
}
