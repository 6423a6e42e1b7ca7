package chart

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/internal/stopping"
	"github.com/ortrace/ortrace/ui/text"
)

// Past these numbers, processes and the lanes of a group start collapsed.
const openProcesses, openLanes = 4, 12

const unknownRoutine = "other threads"

type builder struct {
	*Chart
	interned
	tl        *timeline.Timeline
	paths     *stopping.Paths
	lanes     map[*timeline.Thread]int
	processes map[*timeline.Process]int
	byPID     map[int][]*timeline.Process
	// troubled has the pids that a finding is about.
	troubled map[int]bool
	// deferred fills in the lanes once all have their place, as they refer to one another.
	deferred []func()
}

// Build lays out a timeline and its findings.
func Build(tl *timeline.Timeline, findings []trace.Finding) *Chart {
	b := &builder{
		Chart: &Chart{End: tl.End, Frames: []Frame{}, Stacks: []Node{{}}, Teardown: Focus{To: tl.End, Lane: None}},
		tl:    tl, paths: stopping.NewPaths(tl),
		processes: map[*timeline.Process]int{}, byPID: map[int][]*timeline.Process{}, troubled: map[int]bool{},
	}
	for _, f := range findings {
		b.troubled[f.PID] = true
	}
	// Growing these tables would take a good part of the time for a large trace.
	threads := 0
	for _, p := range tl.Processes {
		threads += len(p.Threads)
	}
	b.Lanes, b.Arrows = make([]Lane, 0, threads+len(tl.Processes)*8), make([]Arrow, 0, 2*threads)
	b.strings, b.Strings, b.Notes = make(map[string]Text, 6*threads), make([]string, 0, 9*threads), make([]Note, 0, 4*threads)
	b.lanes, b.looks = make(map[*timeline.Thread]int, threads), make(map[callLook]Item, 2*threads)
	b.note(0, Origin{}) // This takes index 0 of the notes and the strings.
	b.describe()
	for _, p := range tl.Processes {
		b.placeProcess(p)
	}
	for _, fill := range b.deferred {
		fill()
	}
	for _, p := range tl.Processes {
		b.fillProcess(p)
	}
	for i := range b.Lanes {
		slices.SortStableFunc(b.Lanes[i].Marks, func(x, y Item) int { return cmp.Compare(x.Start, y.Start) })
	}
	for _, gap := range tl.Gaps {
		b.addGap(gap)
	}
	for _, f := range findings {
		b.addFinding(f)
	}
	for _, p := range tl.Processes {
		b.addCrash(p, findings)
	}
	if len(b.Stacks) >= maxNodes {
		b.Remarks = append(b.Remarks, "some stacks are left out: there are more than "+describe.Count(maxNodes, "frame"))
	}
	if p := b.protagonist(); p != nil {
		b.Teardown = b.teardown(p)
	}
	return b.Chart
}

func (b *builder) describe() {
	tl, begin := b.tl, b.tl.Begin
	command := begin.Command
	if len(command) == 0 && tl.Root() != nil {
		command = tl.Root().Command
	}
	b.Command, b.Outcome = text.Safe(describe.Clip(describe.Command(command), 500)), describe.Outcome(tl.Outcome)
	b.Failed = failed(tl.Outcome) || tl.Outcome.Code != 0
	counts, recorded := tl.Counts, ""
	if begin.UnixNano != 0 {
		recorded = time.Unix(0, begin.UnixNano).UTC().Format(time.DateTime + " MST")
	}
	stopping := ""
	if root := tl.Root(); root != nil && root.Stopping() > 0 {
		stopping = describe.Duration(root.Stopping())
	}
	b.Facts = factLines("Length", describe.Duration(tl.End), "Stopping", stopping,
		"Processes", describe.Number(counts.Processes), "Threads", describe.Number(counts.Threads),
		"Key destructors", describe.Number(counts.KeyDestructors), "TLS destructors", describe.Number(counts.TLSDestructors),
		"Exit handlers", describe.Number(counts.ExitHandlers), "Back end", begin.Backend, "Recorded", recorded)
	for _, note := range tl.Notes {
		b.Remarks = append(b.Remarks, text.Safe(note.Text))
	}
}

func failed(o trace.Outcome) bool {
	return o.Kind == trace.OutcomeSignal || o.Kind == trace.OutcomeTimeout
}

// lane returns a thread's lane, or None for a thread that is unknown or was folded.
func (b *builder) lane(t *timeline.Thread) int {
	if lane, ok := b.lanes[t]; ok {
		return lane
	}
	return None
}

// section adds a section around the lanes that place adds.
func (b *builder) section(s Section, place func(section int)) {
	s.Label, s.Detail, s.First = text.Safe(s.Label), text.Safe(s.Detail), len(b.Lanes)
	index := len(b.Sections)
	b.Sections = append(b.Sections, s)
	place(index)
	b.Sections[index].End = len(b.Lanes)
}

func (b *builder) placeProcess(p *timeline.Process) {
	b.byPID[p.PID] = append(b.byPID[p.PID], p)
	detail := "pid " + strconv.Itoa(p.PID)
	if len(p.Command) > 1 {
		detail += "  " + describe.Clip(describe.Command(p.Command[1:]), 200)
	}
	if p.Forked {
		detail += "  (forked)"
	}
	collapsed := len(b.tl.Processes) > openProcesses || p.Next != nil
	b.section(Section{Label: p.Name(), Detail: detail, Parent: None, PID: p.PID, Collapsed: collapsed}, func(process int) {
		b.processes[p] = process
		labels, members := b.groupThreads(p)
		// Lone threads come first, where they cannot be taken for the tail of a group.
		labels = slices.DeleteFunc(labels, func(label string) bool { return b.placeLone(label, members[label], process) })
		b.placeCritical(p, process)
		b.placeObjects(p, process)
		for _, label := range labels {
			b.placeGroup(label, members[label], process)
		}
		b.placeLibraries(p, process)
	})
}

// groupThreads groups a process's threads by the object that owns them, or else by start routine.
func (b *builder) groupThreads(p *timeline.Process) (labels []string, members map[string][]Lane) {
	type start struct {
		entry   *trace.Location
		created *trace.Stack
	}
	var routines map[start]string
	routine := func(entry *trace.Location, created *trace.Stack) string {
		return remember(&routines, start{entry, created}, func() string { return cmp.Or(describe.Routine(entry, created), unknownRoutine) })
	}
	members = map[string][]Lane{}
	add := func(label string, lane Lane) {
		if members[label] == nil {
			labels = append(labels, label)
		}
		members[label] = append(members[label], lane)
	}
	for _, t := range p.Threads {
		lane := Lane{Thread: t, Label: b.text(laneLabel(t)), Detail: b.text("tid " + strconv.Itoa(t.TID)), Start: t.Start, End: t.End}
		switch {
		case t.IsMain():
			add("", lane)
		case t.Object != nil:
			add(describe.Object(t.Object), lane)
		default:
			add(routine(t.Entry(), t.Created.Stack), lane)
		}
	}
	for _, g := range p.Groups {
		add(routine(g.Entry(), g.Stack), b.foldedLane(g))
	}
	return labels, members
}

// laneLabel keeps the number of a thread that has a name, which a pool's threads often share.
func laneLabel(t *timeline.Thread) string {
	if !t.IsMain() && t.Named && t.Name != "" {
		return t.Name + " #" + strconv.Itoa(t.Number)
	}
	return describe.Label(t)
}

// placeLone places a thread that needs no group, and reports whether it was one.
func (b *builder) placeLone(label string, lanes []Lane, process int) bool {
	if t := lanes[0].Thread; len(lanes) > 1 || t == nil || t.Object != nil && !t.IsMain() {
		return false
	}
	if label != "" && label != unknownRoutine {
		lanes[0].Detail = b.text(label)
	}
	b.place(lanes, process)
	return true
}

func (b *builder) placeGroup(label string, lanes []Lane, process int) {
	threads := len(lanes)
	for _, lane := range lanes {
		if lane.Group != nil {
			threads += lane.Group.Count - 1
		}
	}
	s := Section{Label: label, Detail: describe.Count(threads, "thread"), Parent: process, Collapsed: len(lanes) > openLanes}
	b.section(s, func(section int) { b.place(lanes, section) })
}

func (b *builder) place(lanes []Lane, section int) {
	for _, lane := range lanes {
		lane.Section = section
		if lane.Thread != nil {
			b.lanes[lane.Thread] = len(b.Lanes)
		}
		b.Lanes = append(b.Lanes, lane)
	}
}

func (b *builder) foldedLane(g *timeline.Group) Lane {
	name := describe.Count(g.Count, "earlier thread")
	note := b.note(b.stack(g.Stack), Origin{}, "Detail", "summed up to save memory", "Never joined", describe.Number(g.Unjoined))
	return Lane{Group: g, Label: b.text(name), Note: note, Start: g.Start, End: g.End,
		Bar: []Item{{g.Start, g.End, b.text(name + ", summed up"), note, kindFolded}}}
}

// processAt returns the program that a pid ran at a time, or nil.
func (b *builder) processAt(pid int, at time.Duration) *timeline.Process {
	programs := b.byPID[pid]
	for i, p := range slices.Backward(programs) {
		if p.Start <= at || i == 0 {
			return p
		}
	}
	return nil
}

func (b *builder) addGap(gap *trace.Gap) {
	g := Gap{From: min(gap.Since, gap.Time), To: gap.Time, Section: None, Text: text.Safe(gap.Text),
		HidesEvents: gap.Kind != trace.GapDetail && gap.Kind != trace.GapStates && gap.Kind != trace.GapMemory}
	if p := b.processAt(gap.PID, gap.Time); p != nil {
		g.Section = b.processes[p]
		if gap.Kind == trace.GapProbe {
			g.To = max(g.To, p.End)
		}
	}
	b.Gaps = append(b.Gaps, g)
}
