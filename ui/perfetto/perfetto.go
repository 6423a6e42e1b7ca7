// Package perfetto exports a chart in the JSON Trace Event Format, which Perfetto
// documents and opens. It is internal to ortrace.
package perfetto

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/ui/chart"
	"github.com/ortrace/ortrace/ui/text"
)

// spareIDs is the first id that Linux never gives to a thread. Lanes that are not
// threads, and threads whose id an earlier one had, are numbered from there.
const spareIDs = 1 << 22

type event struct {
	Phase    string         `json:"ph"`
	Name     string         `json:"name"`
	Category string         `json:"cat,omitempty"`
	Time     microseconds   `json:"ts"`
	PID      int            `json:"pid"`
	TID      int            `json:"tid"`
	ID       int            `json:"id,omitempty"`
	Binding  string         `json:"bp,omitempty"`
	Args     map[string]any `json:"args,omitempty"`
}

type microseconds time.Duration

func (m microseconds) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, "%d.%03d", max(m, 0)/1000, max(m, 0)%1000), nil
}

// point is a slice of no length. A flow binds to the slice around it, so each end of an arrow has its own.
type point struct {
	time           time.Duration
	name, category string
	note           int32
	args           map[string]any
	// flow is "s" where the arrow with this id starts, and "f" where it finishes.
	flow string
	id   int
}

type writer struct {
	*chart.Chart
	out     *bufio.Writer
	kinds   []string
	started bool
	err     error
	ids     map[int]bool
	// The rest is about the lane being written.
	pid, tid int
	points   []point
}

// Write writes a chart. Each lane is a track whose slices nest: its life, a phase, destructors, and the states within them.
func Write(out io.Writer, c *chart.Chart) error {
	w := &writer{Chart: c, out: bufio.NewWriter(out), kinds: chart.Kinds(), ids: map[int]bool{0: true}}
	_, _ = w.out.WriteString(`{"displayTimeUnit":"ns","traceEvents":[` + "\n") // Flush reports a failure.
	points := w.allPoints()
	for index, process := range c.Sections {
		if process.Parent != chart.None {
			continue
		}
		w.pid = w.unique(process.PID)
		w.tid = w.pid
		w.emit(event{Phase: "M", Name: "process_name", Args: map[string]any{"name": process.Label}})
		for lane := process.First; lane < process.End; lane++ {
			if t := c.Lanes[lane].Thread; t == nil {
				w.tid = w.unique(0)
			} else if !t.IsMain() {
				w.tid = w.unique(t.TID)
			}
			w.writeLane(lane, points[lane])
		}
		w.writeGaps(index)
	}
	w.pid = w.unique(0)
	w.writeGaps(chart.None)
	_, _ = w.out.WriteString("]}\n")
	return cmp.Or(w.err, w.out.Flush())
}

func (w *writer) unique(id int) int {
	for spare := spareIDs + len(w.ids); w.ids[id]; spare++ {
		id = spare
	}
	w.ids[id] = true
	return id
}

func (w *writer) emit(e event) {
	if w.err != nil {
		return
	}
	if w.started {
		_ = w.out.WriteByte(',')
	}
	e.PID, e.TID, w.started = w.pid, w.tid, true
	w.err = json.NewEncoder(w.out).Encode(e)
}

// allPoints returns, by lane, the ends of the arrows, the findings' evidence and the crashes.
func (w *writer) allPoints() map[int][]point {
	points := map[int][]point{}
	for i, a := range w.Arrows {
		if a.Kind == chart.Wait {
			a.Start = a.End
		}
		// Flows are matched in order of time, and then of the file. One that is written backwards needs a moment to pass.
		if a.Start == a.End && a.To < a.From {
			a.Start--
		}
		points[a.From] = append(points[a.From], point{time: a.Start, name: w.Strings[a.Label], category: "arrow", flow: "s", id: i + 1})
		points[a.To] = append(points[a.To], point{time: a.End, name: w.Strings[a.Label], category: "arrow", flow: "f", id: i + 1})
	}
	for _, f := range w.Findings {
		for _, s := range f.Steps {
			args := map[string]any{"severity": f.Severity, "summary": f.Summary, "fix": f.Fix, "stack": w.frames(s.Stack)}
			lane := max(0, s.Lane)
			points[lane] = append(points[lane], point{time: s.Time, name: f.Class + ": " + s.Text, category: "finding", args: args})
		}
	}
	for _, s := range w.Sections {
		if e := s.Ending; e != nil {
			lane := max(s.First, e.Lane)
			points[lane] = append(points[lane], point{time: e.Time, name: e.Label, category: "ending"})
		}
	}
	return points
}

func (w *writer) writeLane(index int, points []point) {
	lane := &w.Lanes[index]
	name := w.Strings[lane.Label]
	if section := w.Sections[lane.Section]; lane.Thread != nil && section.Parent != chart.None {
		name += " (" + section.Label + ")"
	}
	w.emit(event{Phase: "M", Name: "thread_name", Args: map[string]any{"name": name}})
	for _, m := range lane.Marks {
		points = append(points, point{time: m.Start, name: w.Strings[m.Name], category: w.kinds[m.Kind], note: m.Note})
	}
	slices.SortStableFunc(points, func(a, b point) int { return cmp.Compare(a.time, b.time) })
	w.points = points

	levels := append(slices.Clone(lane.Nested), lane.Bar)
	if lane.Thread == nil {
		w.writeLevels(levels, math.MinInt64, math.MaxInt64)
	} else {
		life := event{Name: w.Strings[lane.Label], Category: "thread", Args: w.args(lane.Note)}
		w.slice(life, lane.Start, lane.End, func() { w.writeLevels(levels, lane.Start, lane.End) })
	}
	w.writePoints(math.MaxInt64)
}

// writeLevels writes, and takes off their levels, the items from one time to another.
// The last level runs through all the others, so its items are cut to fit.
func (w *writer) writeLevels(levels [][]chart.Item, from, to time.Duration) {
	items, inner := &levels[0], levels[1:]
	bar := levels[len(levels)-1:]
	for len(*items) > 0 {
		item := (*items)[0]
		if item.Start > to || item.Start == to && item.End > to {
			break
		}
		start, end := max(from, item.Start), max(from, min(to, item.End))
		e := event{Name: w.Strings[item.Name], Category: w.kinds[item.Kind], Args: w.args(item.Note)}
		if len(inner) > 0 {
			w.writeLevels(bar, from, start)
			w.slice(e, start, end, func() { w.writeLevels(inner, start, end) })
		} else if start < end {
			w.slice(e, start, end, func() {})
		}
		if from = end; item.End > to {
			break
		}
		*items = (*items)[1:]
	}
	if len(inner) > 0 {
		w.writeLevels(bar, from, to)
	}
}

func (w *writer) slice(e event, start, end time.Duration, inside func()) {
	w.writePoints(start)
	e.Phase, e.Time = "B", microseconds(start)
	w.emit(e)
	inside()
	w.writePoints(end)
	w.emit(event{Phase: "E", Name: e.Name, Category: e.Category, Time: microseconds(end)})
}

func (w *writer) writePoints(before time.Duration) {
	for ; len(w.points) > 0 && w.points[0].time < before; w.points = w.points[1:] {
		p := w.points[0]
		if p.args == nil {
			p.args = w.args(p.note)
		}
		at := microseconds(p.time)
		w.emit(event{Phase: "B", Name: p.name, Category: p.category, Time: at, Args: p.args})
		if p.flow != "" {
			w.emit(event{Phase: p.flow, Name: p.name, Category: p.category, Time: at, ID: p.id, Binding: "e"})
		}
		w.emit(event{Phase: "E", Name: p.name, Category: p.category, Time: at})
	}
}

// writeGaps writes a section's gaps on as few tracks as keep them from overlapping.
func (w *writer) writeGaps(section int) {
	type track struct {
		tid int
		end time.Duration
	}
	var tracks []track
	for _, gap := range w.Gaps {
		if gap.Section != section {
			continue
		}
		i := slices.IndexFunc(tracks, func(t track) bool { return t.end <= gap.From })
		if i < 0 {
			i, w.tid = len(tracks), w.unique(0)
			tracks = append(tracks, track{tid: w.tid})
			w.emit(event{Phase: "M", Name: "thread_name", Args: map[string]any{"name": "not seen"}})
		}
		w.tid, tracks[i].end = tracks[i].tid, gap.To
		w.slice(event{Name: gap.Text, Category: "gap"}, gap.From, gap.To, func() {})
	}
}

func (w *writer) args(index int32) map[string]any {
	if index == 0 {
		return nil
	}
	note, args := w.Notes[index], map[string]any{}
	key := func(label string) string { return strings.ReplaceAll(strings.ToLower(label), " ", "_") }
	for line := range strings.Lines(w.Strings[note.Facts]) {
		label, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		args[key(label)] = value
	}
	if note.Stack != 0 {
		args["stack"] = w.frames(note.Stack)
	}
	if note.Verb != 0 {
		origin := map[string]any{"time": text.Time(note.Time), "stack": w.frames(note.By)}
		if note.Lane != chart.None {
			origin["thread"] = w.Strings[w.Lanes[note.Lane].Label]
		}
		args[key(w.Strings[note.Verb])] = origin
	}
	return args
}

func (w *writer) frames(stack chart.Stack) []string {
	lines := []string{}
	for ; stack != 0; stack = w.Stacks[stack].Caller {
		f := w.Frames[w.Stacks[stack].Frame]
		lines = append(lines, strings.TrimSpace(f.Function+" "+cmp.Or(text.Source(f.File, f.Line), f.Module)))
	}
	return lines
}
