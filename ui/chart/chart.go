// Package chart lays a timeline out as lanes, spans and arrows, for the web page
// and the Perfetto export to draw. It is internal to ortrace.
//
// A chart may have millions of items, so its parts refer to one another by index.
// All its text has been through [text.Safe].
package chart

import (
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
)

// Chart is a whole trace. The fields that have a JSON name are small.
type Chart struct {
	Command string        `json:"command"`
	Outcome string        `json:"outcome"`
	Failed  bool          `json:"failed"`
	Facts   string        `json:"facts"`
	End     time.Duration `json:"end"`
	// Teardown is the end of the process that matters most.
	Teardown Focus     `json:"teardown"`
	Sections []Section `json:"sections,omitempty"`
	// Critical has the stretches of threads that are on a critical path.
	Critical []Focus `json:"critical,omitempty"`
	// Crashes are the processes that crashed or hung with no finding.
	Crashes  []Crash   `json:"crashes,omitempty"`
	Findings []Finding `json:"findings,omitempty"`
	Gaps     []Gap     `json:"gaps,omitempty"`
	Remarks  []string  `json:"notes,omitempty"`
	Strings  []string  `json:"strings"`
	Frames   []Frame   `json:"frames"`

	Lanes  []Lane  `json:"-"`
	Arrows []Arrow `json:"-"`
	Notes  []Note  `json:"-"`
	Stacks []Node  `json:"-"`
}

// Text is an index into [Chart.Strings], where 0 is empty.
type Text int32

// Stack is an index into [Chart.Stacks], where 0 is empty.
type Stack int32

// None stands for no lane or no section.
const None = -1

// Section is a process, or a group of lanes within one. It holds the lanes from First up to End.
type Section struct {
	Label  string `json:"label"`
	Detail string `json:"detail"`
	Parent int    `json:"parent"`
	First  int    `json:"first"`
	End    int    `json:"end"`
	// Collapsed advises showing a summary until the user asks for more.
	Collapsed bool    `json:"collapsed"`
	Ending    *Ending `json:"ending,omitempty"`
	PID       int     `json:"-"`
}

// Ending is the crash or hang of a process.
type Ending struct {
	Label string        `json:"label"`
	Time  time.Duration `json:"time"`
	Lane  int           `json:"lane"`
	Hang  bool          `json:"hang"`
}

// Lane is a thread, the folded threads of one kind, a library, a runtime object or a critical path.
type Lane struct {
	// Section is the innermost one around the lane.
	Section       int
	Label, Detail Text
	Note          int32
	Start, End    time.Duration
	// Bar has a thread's states, or the life of anything else.
	Bar []Item
	// Nested has the phases of teardown, and then a level for each depth of call.
	// Every item lies within one of the level before.
	Nested [][]Item
	// Marks are events that take no time.
	Marks []Item
	// Thread or Group is set if the lane stands for one.
	Thread *timeline.Thread
	Group  *timeline.Group
}

// Item is a span or a mark. The items of one list are in order and do not overlap.
type Item struct {
	Start, End time.Duration
	Name       Text
	// Note is an index into [Chart.Notes], where 0 is empty.
	Note int32
	Kind Kind
}

// Kind decides an item's colour. The first four are the values of a trace's State.
type Kind uint8

const (
	kindTLS Kind = iota + 4
	kindKey
	kindExit
	kindELF
	kindDlclose
	kindShutdown
	kindInterpreter
	kindHandler
	kindLibrary
	kindUnmapped
	kindObject
	kindFolded
	kindEvent
	kindCritical
)

// Kinds returns the name of each [Kind].
func Kinds() []string {
	return []string{"on-cpu", "runnable", "blocked", "stopped", "tls-destructors", "key-destructors", "exit-handlers",
		"elf-destructors", "dlclose", "shutdown", "interpreter-shutdown", "signal-handler",
		"library", "unmapped", "object", "folded", "event", "critical-path"}
}

// Note is what there is to know about an item or a lane.
type Note struct {
	// Facts is lines of a label, a tab and a value.
	Facts Text
	Stack Stack
	Origin
}

// Origin is the act that set something up, such as the registration of a destructor.
type Origin struct {
	// Verb is, for example, "Registered". It is 0 if the origin is unknown.
	Verb Text
	Lane int32
	Time time.Duration
	By   Stack
}

// Node is the innermost frame of a stack. Its caller comes earlier in [Chart.Stacks].
type Node struct {
	Frame  int32
	Caller Stack
}

// Frame is one line of a stack.
type Frame struct {
	Function string `json:"function"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
	Module   string `json:"module,omitempty"`
	System   bool   `json:"system,omitempty"`
	Inlined  bool   `json:"inlined,omitempty"`
	Guessed  bool   `json:"guessed,omitempty"`
}

// ArrowKind is how two lanes are related.
type ArrowKind uint8

// The kinds of arrow.
const (
	// Create leads from the creation of a thread or a process to its start.
	Create ArrowKind = iota
	// Join leads from the end of a thread to the end of the join.
	Join
	// Wait leads from a thread to the one that it waits for, and holds from Start to End.
	Wait
)

// Arrow leads from the lane From at Start to the lane To at End.
type Arrow struct {
	Kind       ArrowKind
	From, To   int
	Start, End time.Duration
	Label      Text
}

// Focus is a place to look at.
type Focus struct {
	From time.Duration `json:"from"`
	To   time.Duration `json:"to"`
	Lane int           `json:"lane"`
}

// Gap is something that ortrace did not see, in one process or, with a Section of [None], in all.
type Gap struct {
	From        time.Duration `json:"from"`
	To          time.Duration `json:"to"`
	Section     int           `json:"section"`
	Text        string        `json:"text"`
	HidesEvents bool          `json:"hidesEvents"`
}

// Finding is a trace's finding, placed on the chart.
type Finding struct {
	Class      string `json:"class"`
	Severity   string `json:"severity"`
	Confidence string `json:"confidence"`
	Count      int    `json:"count"`
	Process    string `json:"process"`
	Title      string `json:"title"`
	Summary    string `json:"summary"`
	Meanwhile  string `json:"meanwhile"`
	Fix        string `json:"fix"`
	Steps      []Step `json:"steps,omitempty"`
	// Lanes are those of the threads, libraries and objects involved.
	Lanes []int `json:"lanes,omitempty"`
	Focus Focus `json:"focus"`
}

// Crash is a bad end that no finding explains.
type Crash struct {
	Text  string `json:"text"`
	Focus Focus  `json:"focus"`
}

// Step is one line of a finding's evidence.
type Step struct {
	Time   time.Duration `json:"time"`
	Lane   int           `json:"lane"`
	Thread string        `json:"thread"`
	Text   string        `json:"text"`
	Source string        `json:"source"`
	Stack  Stack         `json:"stack"`
}
