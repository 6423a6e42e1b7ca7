package report

import (
	"strings"
	"unicode/utf8"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/ui/text"
)

// width is the length to which prose is wrapped. It is fixed, so that a report reads the same everywhere.
const width = 110

// style is the parameter of a terminal's SGR sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	dim    style = "2"
	red    style = "1;31"
	yellow style = "1;33"
	green  style = "1;32"
	cyan   style = "1;36"
)

// span is text in one style. It is escaped when it is written, and nothing reaches the page in any other way.
type span struct {
	style style
	text  string
}

type page struct {
	strings.Builder
	color bool
	// gap asks for an empty line before the next one.
	gap bool
}

func (p *page) paragraph() { p.gap = p.Len() > 0 }

func (p *page) line(indent int, spans ...span) {
	if p.gap {
		p.WriteByte('\n')
	}
	p.gap = false
	for len(spans) > 0 && strings.TrimSpace(spans[len(spans)-1].text) == "" {
		spans = spans[:len(spans)-1]
	}
	p.WriteString(strings.Repeat(" ", indent))
	// Spans that are harmless apart may form a command to a CI runner together.
	whole := ""
	for _, s := range spans {
		whole += text.Safe(s.text)
	}
	if safe := text.Line(whole); safe != whole {
		spans = []span{{text: safe}}
	}
	for _, s := range spans {
		if safe := text.Safe(s.text); p.color && s.style != plain && strings.TrimSpace(safe) != "" {
			p.WriteString("\x1b[" + string(s.style) + "m" + safe + "\x1b[0m")
		} else {
			p.WriteString(safe)
		}
	}
	p.WriteByte('\n')
}

// prose wraps a text after a label, which may be empty. The lines after the first are indented by hang more.
func (p *page) prose(indent, hang int, label span, s span) {
	const longest = 4000
	for i, line := range text.Wrap(label.text+text.Safe(describe.Clip(s.text, longest)), width-indent-hang) {
		if rest, ok := strings.CutPrefix(line, label.text); i == 0 && ok {
			p.line(indent, label, span{s.style, rest})
		} else {
			p.line(indent+hang, span{s.style, line})
		}
	}
}

// column describes a column of a table. A cell longer than limit pushes the rest of its own row aside, unless it wraps.
type column struct {
	limit       int
	right, wrap bool
}

func length(s string) int { return utf8.RuneCountInString(text.Safe(s)) }

func (p *page) table(indent int, columns []column, rows [][]span) {
	widths := make([]int, len(columns))
	for _, row := range rows {
		for i, cell := range row {
			if n := length(cell.text); n <= columns[i].limit || columns[i].wrap {
				widths[i] = max(widths[i], min(n, columns[i].limit))
			}
		}
	}
	for _, row := range rows {
		var spans, more []span
		offset, hang := indent, 0
		for i, cell := range row {
			if columns[i].wrap && length(cell.text) > widths[i] {
				lead := len(cell.text) - len(strings.TrimLeft(cell.text, " "))
				lines := text.Wrap(text.Safe(cell.text), widths[i]-lead-2)
				for _, line := range lines[1:] {
					more = append(more, span{cell.style, line})
				}
				cell.text, hang = cell.text[:lead]+lines[0], offset+lead+2
			}
			pad := span{text: strings.Repeat(" ", max(widths[i]-length(cell.text), 0))}
			offset += widths[i] + 2
			if columns[i].right {
				spans = append(spans, pad, cell, span{text: "  "})
			} else {
				spans = append(spans, cell, pad, span{text: "  "})
			}
		}
		p.line(indent, spans...)
		for _, line := range more {
			p.line(hang, line)
		}
	}
}
