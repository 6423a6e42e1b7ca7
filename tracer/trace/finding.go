package trace

import (
	"slices"
	"time"
)

// Severity is how much a finding matters. A greater value is worse.
type Severity uint8

// The severities.
const (
	// SeverityNote is common and usually harmless.
	SeverityNote Severity = iota
	// SeverityWarning is a real hazard that the process survived.
	SeverityWarning
	// SeverityError explains a crash or a hang.
	SeverityError
)

// String returns "note", "warning" or "error".
func (s Severity) String() string {
	switch s {
	case SeverityError:
		return "error"
	case SeverityWarning:
		return "warning"
	}
	return "note"
}

// Confidence is what a finding rests on.
type Confidence uint8

// The levels of confidence.
const (
	// Suspected also rests on reading the program's code.
	Suspected Confidence = iota
	// Proven rests on recorded events alone.
	Proven
)

// String returns "suspected" or "proven".
func (c Confidence) String() string {
	if c == Proven {
		return "proven"
	}
	return "suspected"
}

// Finding is one bug, with the events that show it. Its texts are plain and
// unwrapped. They quote names from the traced program, so whoever prints them
// must escape them.
type Finding struct {
	// Class is an id such as "code-unloaded".
	Class      string
	Severity   Severity
	Confidence Confidence
	// Fingerprint is the same for the same bug in another run or build.
	Fingerprint string
	// Count is how often the bug occurred. The other fields describe the first of its worst occurrences.
	Count   int
	PID     int
	Command []string
	// Title is a lower-case clause, such as "thread exited into a library that had been unloaded".
	Title string
	// Summary is a paragraph that says what was torn down, by whom, and who still used it.
	Summary string
	// Evidence is in time order. With Summary, its texts fit in 1,500 characters.
	Evidence []Step
	// Meanwhile says what the other threads were doing. It may be empty.
	// Like Fix, it is a sentence that reads on from its label and a colon.
	Meanwhile string
	Fix       string
	// Parties names the functions, variables, types and libraries involved, for
	// suppressions to match. The first is the one that best identifies the bug.
	Parties []string
	// Victims has the pids of the other processes that crashed or hung of the same bug.
	Victims []int
	// Test names the test that was running, or else the one that made a party to the bug. It may be empty.
	Test string
}

// Explains reports whether the finding is the cause of a process's crash or hang.
func (f Finding) Explains(pid int) bool {
	return f.Severity == SeverityError && (f.PID == pid || slices.Contains(f.Victims, pid))
}

// Step is one event in the evidence for a finding.
type Step struct {
	Time     time.Duration
	PID, TID int
	// Thread is a short label, such as "main", "io" or "thread 3".
	Thread string
	Text   string
	// Source is the position to print beside the text. It may be zero.
	Source Frame
	// Stack may be nil.
	Stack *Stack
}
