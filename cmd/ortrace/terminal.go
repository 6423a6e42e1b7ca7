package main

import (
	"fmt"
	"os"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/ui/text"
	"golang.org/x/term"
)

func isTerminal(f *os.File) bool {
	return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}

func colorOn(f *os.File) bool { return isTerminal(f) && os.Getenv("NO_COLOR") == "" }

// statusLine is one line of standard error that is rewritten in place. It shows only on a terminal.
type statusLine struct{ shown bool }

func (s *statusLine) show(line string) {
	if !isTerminal(os.Stderr) {
		return
	}
	line = text.Safe(line)
	// A line that wrapped could not be erased.
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 4 {
		line = describe.Clip(line, width-1)
	}
	s.shown = true
	fmt.Fprint(os.Stderr, "\r", line, "\x1b[K")
}

func (s *statusLine) clear() {
	if s.shown {
		s.shown = false
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}
