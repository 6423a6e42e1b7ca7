// Package text turns what a trace holds into words and figures, and makes text
// from a traced program safe to print. It is internal to ortrace.
//
// Only [Safe], [Line], [Section] and [WriteJSON] escape. Call one last, on whatever goes to a terminal or a log.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// logCommand starts a command to GitHub's runner anywhere in a line of a job's log.
const logCommand = "##["

// Line is [Safe] for text that may start a line, where "::" is a command to GitHub's runner too.
func Line(s string) string {
	if s = Safe(s); strings.HasPrefix(strings.TrimSpace(s), "::") {
		return strings.Replace(s, ":", `\x3a`, 1)
	}
	return s
}

// Safe returns s as one line of printable text. Control characters, marks that
// reorder or hide text, and invalid UTF-8 become escapes such as \n and \x1b.
func Safe(s string) string {
	s = strings.ReplaceAll(s, logCommand, `##\x5b`)
	plain := 0
	for plain < len(s) && ' ' <= s[plain] && s[plain] <= '~' {
		plain++
	}
	if plain == len(s) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

// Clip cuts s to at most limit characters, which must be 4 or more, and ends it with "..." if it did.
func Clip(s string, limit int) string {
	n, cut := 0, 0
	for i := range s {
		if n++; n == limit-2 {
			cut = i
		} else if n > limit {
			return s[:cut] + "..."
		}
	}
	return s
}

// Tail returns the end of a path, if it is longer than any real one.
func Tail(path string) string {
	const longest = 512
	return path[max(len(path)-longest, 0):]
}

// Wrap breaks s at spaces into lines of at most width characters. A longer word stays whole.
func Wrap(s string, width int) []string {
	var lines []string
	line := ""
	for word := range strings.FieldsSeq(s) {
		switch {
		case line == "":
			line = word
		case utf8.RuneCountInString(line)+1+utf8.RuneCountInString(word) > width:
			lines, line = append(lines, line), word
		default:
			line += " " + word
		}
	}
	return append(lines, line)
}

// Duration formats a length of time with two or three significant digits, as in "1.2 ms".
func Duration(d time.Duration) string {
	switch ms := float64(d) / 1e6; {
	case d < time.Microsecond:
		return fmt.Sprintf("%d ns", d)
	case ms < 0.9995:
		return fmt.Sprintf("%.0f µs", ms*1000)
	case ms < 99.95:
		return fmt.Sprintf("%.1f ms", ms)
	case ms < 999.5:
		return fmt.Sprintf("%.0f ms", ms)
	case ms < 9995:
		return fmt.Sprintf("%.2f s", ms/1000)
	case d < 2*time.Minute:
		return fmt.Sprintf("%.1f s", ms/1000)
	}
	return d.Round(time.Second).String()
}

// Time formats a moment of a trace. Teardown is often a millisecond at the end of
// a long run, so it keeps its resolution however late it is.
func Time(t time.Duration) string {
	if t < 10*time.Second {
		return fmt.Sprintf("%.2f ms", float64(t)/1e6)
	}
	return fmt.Sprintf("%.5f s", t.Seconds())
}

// Number formats a count with thousands separators.
func Number(n int) string {
	s := strconv.Itoa(n)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// Count formats a count with its noun, as in "1 thread" and "5,000 processes".
func Count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s"):
		noun += "es"
	default:
		noun += "s"
	}
	return Number(n) + " " + noun
}

// List joins items as in "a, b and c". Beyond limit it counts the rest of total.
func List(items []string, total, limit int) string {
	if shown := min(len(items), limit); shown < total {
		items = append(items[:shown:shown], Number(total-shown)+" more")
	}
	if n := len(items); n > 1 {
		return strings.Join(items[:n-1], ", ") + " and " + items[n-1]
	}
	return strings.Join(items, "")
}

// Command formats a command line, with quotes around the arguments that a shell would split.
func Command(args []string) string {
	quoted := make([]string, len(args))
	for i, arg := range args {
		if quoted[i] = arg; arg == "" || strings.ContainsAny(arg, " \t\n'\"\\$&|;<>()*?`") {
			quoted[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// Section writes a titled list, safe to print, unless it is empty. It leaves the end of a long one to JSON.
func Section(b *strings.Builder, title string, lines []string) {
	const maxLines = 50
	if len(lines) > 0 {
		b.WriteString("\n" + Line(title) + ":\n")
	}
	for _, line := range lines[:min(len(lines), maxLines)] {
		b.WriteString(Line("  "+line) + "\n")
	}
	if len(lines) > maxLines {
		b.WriteString("  ... and " + Number(len(lines)-maxLines) + " more, which the JSON report lists.\n")
	}
}
