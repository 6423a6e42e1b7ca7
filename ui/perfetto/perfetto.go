// Package perfetto exports a chart in the JSON Trace Event Format, which Perfetto
// documents and opens. It is internal to ortrace.
package perfetto

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/ui/chart"
	"github.com/ortrace/ortrace/ui/text"
)

// spareIDs is the first id that Linux never gives to a thread. Lanes that are not
// threads, and threads whose id an earlier one had, are numbered from there.
const spareIDs = 1 << 22

// maxFrames bounds a stack, which is written out again for each slice that has it.
const maxFrames = 64

type track struct {
	PID int `json:"pid"`
	TID int `json:"tid"`
}

type event struct {
	Phase    string       `json:"ph"`
	Name     string       `json:"name"`
	Category string       `json:"cat,omitempty"`
	Time     microseconds `json:"ts"`
	Length   microseconds `json:"dur,omitempty"`
	track
	ID      int            `json:"id,omitempty"`
	Binding string         `json:"bp,omitempty"`
	Args    map[string]any `json:"args,omitempty"`
}

type microseconds time.Duration

func (m microseconds) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, "%d.%03d", max(m, 0)/1000, max(m, 0)%1000), nil
}

type writer struct {
	*chart.Chart
	out     *bufio.Writer
	kinds   []string
	started bool
	err     error
	ids     map[int]bool
	// tracks has the track of each lane.
	tracks []track
}

// Write writes a chart. Each lane is a track whose slices nest: its life, a phase, destructors,
// and the states within them.
func Write(out io.Writer, c *chart.Chart) error {
	w := &writer{Chart: c, out: bufio.NewWriter(out), kinds: chart.Kinds(), ids: map[int]bool{0: true}}
	_, _ = w.out.WriteString(`{"displayTimeUnit":"ns","traceEvents":[` + "\n") // Flush reports a failure.
	for index, s := range c.Sections {
		if s.Parent == chart.None {
			w.writeProcess(index)
		}
	}
	w.writeGaps(chart.None, w.unique(0))
	w.writeFindings()
	w.writeArrows()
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
	w.started, w.err = true, json.NewEncoder(w.out).Encode(e)
}

func (w *writer) name(t track, what, name string) {
	w.emit(event{Phase: "M", Name: what, track: t, Args: map[string]any{"name": name}})
}

// slice writes a complete event. Perfetto orders those of one time by length, and then as in
// the file, which is how they nest. An instant lasts a nanosecond, so that a flow can bind to it.
func (w *writer) slice(e event, start, end time.Duration) {
	e.Phase, e.Time, e.Length = "X", microseconds(start), microseconds(max(1, end-start))
	w.emit(e)
}

func (w *writer) writeProcess(section int) {
	process := w.Sections[section]
	pid := w.unique(process.PID)
	w.name(track{pid, pid}, "process_name", process.Label)
	for _, lane := range w.Lanes[process.First:process.End] {
		t, name := track{pid, pid}, w.Strings[lane.Label]
		if lane.Thread == nil {
			t.TID = w.unique(0)
		} else if !lane.Thread.IsMain() {
			t.TID = w.unique(lane.Thread.TID)
		}
		w.tracks = append(w.tracks, t)

		if lane.Thread != nil {
			// Perfetto shows a thread's id beside its name, which needs no number then.
			name = text.Safe(describe.Label(lane.Thread))
			w.slice(event{track: t, Name: name, Category: "thread", Args: w.args(lane.Note)}, lane.Start, lane.End)
			if lane.Section != section {
				name += " (" + w.Sections[lane.Section].Label + ")"
			}
		}
		w.name(t, "thread_name", name)
		w.writeItems(t, lane)
	}
	if e := process.Ending; e != nil {
		w.slice(event{track: w.tracks[max(process.First, e.Lane)], Name: e.Label, Category: "ending"}, e.Time, e.Time)
	}
	w.writeGaps(section, pid)
}

func (w *writer) writeItems(t track, lane chart.Lane) {
	describe := func(item chart.Item) event {
		return event{track: t, Name: w.Strings[item.Name], Category: w.kinds[item.Kind], Args: w.args(item.Note)}
	}
	var cuts []time.Duration
	for _, item := range slices.Concat(lane.Nested...) {
		w.slice(describe(item), item.Start, item.End)
		cuts = append(cuts, item.Start, item.End)
	}
	// A state runs on through calls, so it is cut to nest in them.
	slices.Sort(cuts)
	for _, item := range lane.Bar {
		var end time.Duration
		for start := item.Start; start < item.End; start = end {
			for len(cuts) > 0 && cuts[0] <= start {
				cuts = cuts[1:]
			}
			end = item.End
			if len(cuts) > 0 {
				end = min(end, cuts[0])
			}
			w.slice(describe(item), start, end)
		}
	}
	for _, item := range lane.Marks {
		w.slice(describe(item), item.Start, item.End)
	}
}

func (w *writer) writeFindings() {
	for _, f := range w.Findings {
		for _, s := range f.Steps {
			if s.Lane == chart.None {
				continue
			}
			args := map[string]any{"severity": f.Severity, "summary": f.Summary, "fix": f.Fix, "stack": w.frames(s.Stack)}
			w.slice(event{track: w.tracks[s.Lane], Name: f.Class + ": " + s.Text, Category: "finding", Args: args}, s.Time, s.Time)
		}
	}
}

// writeArrows writes flows. A flow binds to the innermost slice at each end, so each end gets its own.
func (w *writer) writeArrows() {
	for i, a := range w.Arrows {
		// Some readers drop a flow that takes no time.
		if a.Kind == chart.Wait || a.Start == a.End {
			a.Start = a.End - 1
		}
		end := func(phase string, lane int, at time.Duration) {
			e := event{track: w.tracks[lane], Name: w.Strings[a.Label], Category: "arrow"}
			w.slice(e, at, at)
			e.Phase, e.Time, e.ID, e.Binding = phase, microseconds(at), i+1, "e"
			w.emit(e)
		}
		end("s", a.From, a.Start)
		end("f", a.To, a.End)
	}
}

// writeGaps writes a section's gaps on as few tracks as keep them from overlapping.
func (w *writer) writeGaps(section, pid int) {
	var tracks []track
	var ends []time.Duration
	for _, gap := range w.Gaps {
		if gap.Section != section {
			continue
		}
		i := slices.IndexFunc(ends, func(end time.Duration) bool { return end <= gap.From })
		if i < 0 {
			i, tracks, ends = len(tracks), append(tracks, track{pid, w.unique(0)}), append(ends, 0)
			w.name(tracks[i], "thread_name", "not seen")
		}
		ends[i] = max(gap.To, gap.From+1)
		w.slice(event{track: tracks[i], Name: gap.Text, Category: "gap"}, gap.From, gap.To)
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
		origin := map[string]any{"time": describe.Time(note.Time), "stack": w.frames(note.By)}
		if note.Lane != chart.None {
			origin["thread"] = w.Strings[w.Lanes[note.Lane].Label]
		}
		args[key(w.Strings[note.Verb])] = origin
	}
	return args
}

func (w *writer) frames(stack chart.Stack) []string {
	lines := []string{}
	for ; stack != 0 && len(lines) < maxFrames; stack = w.Stacks[stack].Caller {
		f := w.Frames[w.Stacks[stack].Frame]
		lines = append(lines, strings.TrimSpace(f.Function+" "+cmp.Or(describe.Source(f.File, f.Line), f.Module)))
	}
	return lines
}
