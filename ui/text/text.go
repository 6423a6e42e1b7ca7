// Package text makes text from a traced program safe to print, and lays it out. It is internal to ortrace.
//
// Only [Safe], [Line], [Section] and [WriteJSON] escape. Call one last, on whatever goes to a terminal or a log.
package text

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
)

// logCommand starts a command to GitHub's runner anywhere in a line of a job's log.
const logCommand = "##["

// Line is [Safe] for text that may start a line, where "::" is a command to GitHub's runner too.
func Line(s string) string {
	s = Safe(s)
	if strings.HasPrefix(strings.TrimSpace(s), "::") {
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
		b.WriteString("  ... and " + describe.Number(len(lines)-maxLines) + " more, which the JSON report lists.\n")
	}
}
