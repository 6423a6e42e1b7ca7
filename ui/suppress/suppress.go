// Package suppress reads suppressions files and applies them to findings. It is internal to ortrace.
//
// A line is "class:pattern", as in the sanitizers' files. docs/suppressions.md has the rules.
package suppress

import (
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/diagnose"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Crash is the class of a child process that crashed with no finding.
const Crash = "crash"

const maxSize = 1 << 20

// List is the lines of any number of files. It remembers which of them have matched. The zero value is empty.
type List struct{ rules []rule }

type rule struct {
	class, pattern string
	// source is the file and the line number.
	source string
	used   bool
}

// Load adds the lines of a file.
func (l *List) Load(name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	return l.Parse(name, f)
}

// Parse adds the lines that r holds. An error names the first bad line, and leaves the list as it was.
func (l *List) Parse(name string, r io.Reader) error {
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(r, encoding.BOMOverride(transform.Nop)), maxSize+1))
	if err != nil {
		return err
	}
	if len(content) > maxSize {
		return fmt.Errorf("%s is larger than 1 MiB, the limit for a suppressions file", name)
	}
	var rules []rule
	// Files that were joined with cat have byte-order marks in the middle.
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(string(content))
	for i, line := range strings.Split(lines, "\n") {
		line = strings.TrimSpace(withoutComment(line))
		if line == "" {
			continue
		}
		r, err := parseRule(line)
		r.source = fmt.Sprintf("%s:%d", name, i+1)
		if err != nil {
			return fmt.Errorf("%s: %w", r.source, err)
		}
		rules = append(rules, r)
	}
	l.rules = append(l.rules, rules...)
	return nil
}

// withoutComment cuts a line at a # that starts a word. Others are part of names such as {lambda()#1}.
func withoutComment(line string) string {
	previous := ' '
	for i, r := range line {
		if r == '#' && unicode.IsSpace(previous) {
			return line[:i]
		}
		previous = r
	}
	return line
}

func parseRule(line string) (rule, error) {
	class, pattern, found := strings.Cut(line, ":")
	r := rule{class: strings.ToLower(strings.TrimSpace(class)), pattern: strings.TrimSpace(pattern)}
	classes := append(diagnose.Classes(), Crash)
	known := r.class == "*" || slices.Contains(classes, r.class)
	switch {
	case strings.ContainsRune(line, 0):
		return r, fmt.Errorf("%q is not text; save the file as UTF-8", describe.Clip(line, 20))
	case !found || r.class == "" || strings.HasPrefix(pattern, ":") && !known:
		return r, fmt.Errorf("%q is not of the form class:pattern, such as static-order:Logger", describe.Clip(line, 80))
	case !known:
		return r, fmt.Errorf("unknown class %q; the nearest is %q", describe.Clip(strings.TrimSpace(class), 80), Nearest(r.class, classes))
	case strings.TrimSuffix(strings.TrimPrefix(r.pattern, "^"), "$") == "":
		return r, fmt.Errorf("the pattern is empty; to match every finding of the class, write %s:*", r.class)
	}
	return r, nil
}

// Nearest returns the class that a misspelt or partial name most likely means.
func Nearest(name string, classes []string) string {
	name = strings.ToLower(describe.Clip(name, 80))
	distance := func(class string) int {
		if strings.Contains(class, name) {
			return 0
		}
		return levenshtein.ComputeDistance(name, class)
	}
	return slices.MinFunc(classes, func(a, b string) int { return distance(a) - distance(b) })
}

// Filter returns the findings that no line matches.
func (l *List) Filter(findings []trace.Finding) []trace.Finding {
	if len(l.rules) == 0 {
		return findings
	}
	return slices.DeleteFunc(slices.Clone(findings), func(f trace.Finding) bool { return l.matches(f.Class, f.Fingerprint, names(f)) })
}

// MatchesCrash reports whether a line of the class [Crash] matches one of a process's names.
func (l *List) MatchesCrash(names ...string) bool { return l.matches(Crash, "", names) }

// matches marks every line that matches as used. A fingerprint must be given whole,
// or a short pattern such as "add" would match its digits by chance.
func (l *List) matches(class, fingerprint string, names []string) bool {
	matched := false
	for i := range l.rules {
		r := &l.rules[i]
		if r.class != class && r.class != "*" {
			continue
		}
		if r.pattern == fingerprint || r.pattern == "*" || slices.ContainsFunc(names, func(name string) bool { return match(r.pattern, name) }) {
			r.used, matched = true, true
		}
	}
	return matched
}

// Unused returns the lines that have matched nothing so far, each as "FILE:LINE: class:pattern".
func (l *List) Unused() []string {
	var unused []string
	for _, r := range l.rules {
		if !r.used {
			unused = append(unused, fmt.Sprintf("%s: %s:%s", r.source, r.class, r.pattern))
		}
	}
	return unused
}

// names returns the names in a finding that a pattern may match.
func names(f trace.Finding) []string {
	var all []string
	// A report shows names shortened, and people copy them from there.
	add := func(name string) {
		if name != "" {
			all = append(all, name, describe.Short(name))
		}
	}
	for _, party := range f.Parties {
		add(party)
	}
	if len(f.Command) > 0 {
		add(path.Base(f.Command[0]))
	}
	for _, step := range f.Evidence {
		if step.Stack == nil {
			continue
		}
		for _, l := range step.Stack.Locations {
			if l == nil {
				continue
			}
			if l.Module != nil {
				add(l.Module.Name())
			}
			for _, frame := range l.Frames {
				add(frame.Function)
				if frame.File != "" {
					all = append(all, frame.File, path.Base(frame.File))
				}
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// match reports whether a pattern occurs in a name. A * stands for any text, and ^ and $ anchor the ends.
func match(pattern, name string) bool {
	pattern, atStart := strings.CutPrefix(pattern, "^")
	pattern, atEnd := strings.CutSuffix(pattern, "$")
	parts := strings.Split(pattern, "*")
	for i, part := range parts {
		first, last := i == 0 && atStart, i == len(parts)-1 && atEnd
		found := false
		switch {
		case first && last:
			found = name == part
		case first:
			name, found = strings.CutPrefix(name, part)
		case last:
			found = strings.HasSuffix(name, part)
		default:
			_, name, found = strings.Cut(name, part)
		}
		if !found {
			return false
		}
	}
	return true
}

// Line returns the line that suppresses a finding.
func Line(f trace.Finding) string {
	// An offset changes with every build, and main is on nearly every stack.
	if len(f.Parties) == 0 || f.Parties[0] == "main" || strings.Contains(f.Parties[0], "0x") {
		return f.Class + ":" + f.Fingerprint
	}
	return LineFor(f.Class, f.Parties[0])
}

// LineFor returns the line that matches a name, with a * for each character that a line cannot hold.
func LineFor(class, name string) string {
	return class + ":^" + strings.Map(func(r rune) rune {
		if r == '#' || r == unicode.ReplacementChar || !unicode.IsPrint(r) {
			return '*'
		}
		return r
	}, name) + "$"
}
