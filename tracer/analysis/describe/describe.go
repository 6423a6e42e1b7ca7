// Package describe puts what a trace holds into words and figures, so that the rules and every view say
// a thing the same way. It escapes nothing. It is not promised: it can be imported only because ui needs it.
package describe

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Duration formats a length of time with two or three significant digits, as in "1.2 ms".
func Duration(d time.Duration) string {
	d = max(d, 0)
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

// Some is [List] for items that are all at hand.
func Some(items []string, limit int) string { return List(items, len(items), limit) }

// Clip cuts s to at most limit characters, which must be 4 or more, and ends it with "..." if it did.
func Clip(s string, limit int) string {
	n, cut := 0, 0
	for i := range s {
		n++
		if n == limit-2 {
			cut = i
		} else if n > limit {
			return s[:cut] + "..."
		}
	}
	return s
}

// Command formats a command line, with quotes around the arguments that a shell would split.
func Command(args []string) string {
	quoted := make([]string, len(args))
	for i, arg := range args {
		quoted[i] = arg
		if arg == "" || strings.ContainsAny(arg, " \t\n'\"\\$&|;<>()*?`") {
			quoted[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
