// Package report says what a trace shows, as text for people and as JSON for
// tools. It is internal to ortrace.
//
// Strings in a [Report] are as the traced program gave them. Each format escapes them.
package report

import (
	"io"
	"path"
	"strings"
	"time"

	"github.com/ortrace/ortrace/ui/text"
)

// Report is what "ortrace report --format json" prints. Its JSON fields may be
// added to, but never renamed or removed. Every list but Findings is bounded, and Counts is exact.
type Report struct {
	Version int    `json:"version"`
	Backend string `json:"backend"`
	// BackendReason says why the back end was chosen.
	BackendReason string        `json:"backend_reason,omitempty"`
	Verb          string        `json:"verb"`
	Command       []string      `json:"command"`
	Duration      time.Duration `json:"duration_ns"`
	// Shutdown is how long the root command took to stop.
	Shutdown time.Duration `json:"shutdown_ns"`
	// CutShort reports that the file ends before the recording did.
	CutShort   bool      `json:"cut_short"`
	Outcome    Outcome   `json:"outcome"`
	Counts     Counts    `json:"counts"`
	Gaps       []Gap     `json:"gaps"`
	Notes      []Note    `json:"notes"`
	Suppressed int       `json:"suppressed"`
	Findings   []Finding `json:"findings"`
	Failures   []Failure `json:"failures"`
	// Prove is set if --prove ran the command again.
	Prove *Prove `json:"prove,omitempty"`
	// UnusedSuppressions has the lines that matched nothing, each as "FILE:LINE: class:pattern".
	UnusedSuppressions []string `json:"unused_suppressions,omitempty"`
	// Processes has the processes that matter most, in that order. Others sums up the rest.
	Processes []Process `json:"processes"`
	Others    []Others  `json:"other_processes,omitempty"`

	// outcome is the sentence that says how the root command ended, and stopping the one on how long that took.
	outcome, stopping string
}

// Outcome is how a process ended. Code is set for an exit only, and Signal for a signal only.
type Outcome struct {
	Kind   string `json:"kind"`
	Code   *int   `json:"code,omitempty"`
	Signal string `json:"signal,omitempty"`
}

// Counts are a trace's totals.
type Counts struct {
	Processes      int `json:"processes"`
	Threads        int `json:"threads"`
	KeyDestructors int `json:"key_destructors"`
	TLSDestructors int `json:"tls_destructors"`
	ExitHandlers   int `json:"exit_handlers"`
	ELFDestructors int `json:"elf_destructors"`
	LostEvents     int `json:"lost_events"`
}

// Gap is something that the trace did not see. Count gaps had this text, between Since and Time.
type Gap struct {
	Text  string        `json:"text"`
	Kind  string        `json:"kind"`
	Count int           `json:"count"`
	PID   int           `json:"pid,omitempty"`
	Since time.Duration `json:"since_ns"`
	Time  time.Duration `json:"time_ns"`

	// sums marks the entry that stands for the rest of its kind.
	sums bool
}

// Note says how the trace was made.
type Note struct {
	Text string `json:"text"`

	routine bool
}

// Finding is a [trace.Finding].
type Finding struct {
	Class       string     `json:"class"`
	Severity    string     `json:"severity"`
	Confidence  string     `json:"confidence"`
	Fingerprint string     `json:"fingerprint"`
	Count       int        `json:"count"`
	PID         int        `json:"pid"`
	Command     []string   `json:"command"`
	Title       string     `json:"title"`
	Summary     string     `json:"summary"`
	Meanwhile   string     `json:"meanwhile,omitempty"`
	Fix         string     `json:"fix"`
	Test        string     `json:"test,omitempty"`
	Parties     []string   `json:"parties"`
	Evidence    []Evidence `json:"evidence"`
	// Suppression is the line of a suppressions file that matches the finding.
	Suppression string `json:"suppression,omitempty"`
}

// Evidence is one step of a finding's proof. File and Line are the position to show beside it.
type Evidence struct {
	Time   time.Duration `json:"time_ns"`
	PID    int           `json:"pid"`
	TID    int           `json:"tid"`
	Thread string        `json:"thread"`
	Text   string        `json:"text"`
	File   string        `json:"file,omitempty"`
	Line   int           `json:"line,omitempty"`
	Stack  []Frame       `json:"stack"`
}

// Frame is one entry of a stack. Without symbols, Function is "module+0xoffset".
type Frame struct {
	Function string `json:"function"`
	Module   string `json:"module"`
	File     string `json:"file"`
	Line     int    `json:"line"`
	// BuildID is that of the module.
	BuildID string `json:"build_id,omitempty"`
	// Inlined marks a function whose code is inside that of the next frame.
	Inlined bool `json:"inlined,omitempty"`
	// Guessed marks a frame found by scanning the stack, and Unloaded one whose library was gone.
	Guessed  bool `json:"guessed,omitempty"`
	Unloaded bool `json:"unloaded,omitempty"`
	// Signal marks the frame between a signal's handler and the code that it interrupted.
	Signal bool `json:"signal,omitempty"`
	// Interpreted marks a Python frame.
	Interpreted bool `json:"interpreted,omitempty"`
	// System marks a frame of libc, the loader or a language's runtime.
	System bool `json:"system,omitempty"`
	// Repeats says that the last Cycle frames, up to this one, occur so many more times.
	Repeats int `json:"repeats,omitempty"`
	Cycle   int `json:"cycle,omitempty"`
}

// Process is the account of one program that a pid ran.
type Process struct {
	PID     int      `json:"pid"`
	Name    string   `json:"name"`
	Command []string `json:"command"`
	Outcome Outcome  `json:"outcome"`
	// Summary says how the process ended, and for a crash, where.
	Summary string `json:"summary"`
	// Shutdown is how long the process took to stop. For one that stopped cleanly, Stopping says from what and why.
	Shutdown time.Duration `json:"shutdown_ns"`
	Stopping string        `json:"shutdown_summary,omitempty"`
	// CriticalPath is set for a process that was slow to stop, and CriticalSummary follows its longest part to the end.
	CriticalPath    []Critical `json:"critical_path,omitempty"`
	CriticalSummary string     `json:"critical_summary,omitempty"`
	// Message is that of a failed assertion or of libc's own abort, or else the program's last words.
	Message         string    `json:"message,omitempty"`
	Teardown        []Episode `json:"teardown"`
	OmittedEpisodes int       `json:"omitted_teardown,omitempty"`
	Objects         []Object  `json:"objects"`
	OmittedObjects  int       `json:"omitted_objects,omitempty"`
	// Capture is the last look at every thread.
	Capture *Capture `json:"capture,omitempty"`

	// root marks the root command, and failed a process that crashed or hung or has an error finding.
	root, failed bool
}

// Others counts processes that have no account of their own, and share a name and an outcome.
type Others struct {
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	Count   int     `json:"count"`

	text string
}

// Episode is one thread's run of destructors, at its own end, in dlclose or in exit, or a stretch of shutdown.
type Episode struct {
	// Kind is "thread-exit", "dlclose", "exit", "shutdown-call", or "shutdown" for the time from a stop signal to exit.
	Kind     string        `json:"kind"`
	Time     time.Duration `json:"time_ns"`
	Duration time.Duration `json:"duration_ns"`
	Finished bool          `json:"finished"`
	TID      int           `json:"tid"`
	Text     string        `json:"text"`
	// Count episodes ran the same destructors, and took Total together. The other fields describe the slowest.
	Count     int           `json:"count"`
	Total     time.Duration `json:"total_ns"`
	Calls     []Calls       `json:"calls"`
	Meanwhile []string      `json:"meanwhile"`
}

// Calls is one destructor call, or a run of them.
type Calls struct {
	Time     time.Duration `json:"time_ns"`
	Duration time.Duration `json:"duration_ns"`
	Count    int           `json:"count"`
	Depth    int           `json:"depth"`
	Finished bool          `json:"finished"`
	Text     string        `json:"text"`
	// Function is set if all the calls were of one function.
	Function *Frame `json:"function,omitempty"`
	// States says where the time of a slow call went.
	States string `json:"states,omitempty"`
	System bool   `json:"system,omitempty"`
}

// Object is a runtime's Env, session or pool.
type Object struct {
	Runtime   string `json:"runtime"`
	Type      string `json:"type"`
	Number    int    `json:"number"`
	Owner     string `json:"owner,omitempty"`
	Destroyed bool   `json:"destroyed"`
	Creations int    `json:"creations"`
	Releases  int    `json:"releases"`
	// Threads is the number that it owned, of which Joined were joined before it went.
	Threads int        `json:"threads"`
	Joined  int        `json:"joined"`
	History []Evidence `json:"history"`
}

// Capture is the state of every thread at one moment.
type Capture struct {
	// Reason is "exit", "signal", "timeout", "interrupt" or "request".
	Reason string        `json:"reason"`
	Time   time.Duration `json:"time_ns"`
	Stacks []Stack       `json:"stacks"`
	// Threads counts the captured threads, those whose stacks are omitted too. Missed were alive but not captured.
	Threads int `json:"threads"`
	Missed  int `json:"missed,omitempty"`
}

// Stack is the state that Count threads share. Threads has the first few of them.
type Stack struct {
	Count   int      `json:"count"`
	Threads []Thread `json:"threads"`
	// Cause marks the thread that took the signal or ended the process.
	Cause bool   `json:"cause,omitempty"`
	Phase string `json:"phase"`
	State string `json:"state"`
	Wait  string `json:"wait,omitempty"`
	// Destructor is the innermost one under way.
	Destructor string  `json:"destructor,omitempty"`
	Frames     []Frame `json:"frames"`
	// Complete reports that Frames reaches the start of the thread.
	Complete bool `json:"complete"`
}

// Thread identifies a thread.
type Thread struct {
	Number  int    `json:"number"`
	TID     int    `json:"tid"`
	Name    string `json:"name"`
	Routine string `json:"routine,omitempty"`

	label string
}

// JSON writes the report as one object.
func (r *Report) JSON(w io.Writer) error { return text.WriteJSON(w, r) }

// Ending says how the root command ended and, if it did so cleanly, how long it took to stop.
func (r *Report) Ending() string { return strings.TrimSpace(r.outcome + " " + r.stopping) }

// Program returns the name of the program that has the bug.
func (f Finding) Program() string {
	if len(f.Command) == 0 || f.Command[0] == "" {
		return "process"
	}
	return path.Base(f.Command[0])
}
