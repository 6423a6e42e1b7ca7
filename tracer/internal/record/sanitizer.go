package record

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
)

// A sanitizer's report is read from the text that it prints, which is the same across versions where its data is not.
// Only addresses are taken from the stacks in it, and they get their names as any others do.

// maxReports bounds the reports of a process whose sanitizer goes on after each.
const maxReports = 64

var (
	reportHeading = regexp.MustCompile(`(?:ERROR|WARNING): (\w+Sanitizer): (?:attempting )?(.+?)(?: on |:| \(|$)`)
	undefined     = regexp.MustCompile(`runtime error: (.*)`)
	freedHeading  = regexp.MustCompile(`^freed by thread T(\d+)|^\s*Previous write of size \d+ at \w+ by (?:main thread|thread T(\d+))`)
	bornHeading   = regexp.MustCompile(`allocated by `)
	blockExtent   = regexp.MustCompile(`inside of (\d+)-byte region \[(0x\w+)`)
	// ASan starts a frame with its address, and TSan ends one with its file and offset.
	frameLine = regexp.MustCompile(`^\s*#\d+ (?:(0x[0-9a-f]+) |.*\(([^() ]+)\+(0x[0-9a-f]+)\))`)
	colour    = regexp.MustCompile("\x1b\\[[0-9;]*m")
)

// sanitizerText follows what one process's sanitizer prints.
type sanitizerText struct {
	line string
	// more reports that the latest piece of text was full, so that the next belongs to it.
	more bool
	// stack is where the thread that prints is.
	stack   *trace.Stack
	report  *trace.SanitizerReport
	reports int
	// frames are those read so far of the stack that is to go into.
	frames []unwind.Frame
	into   **trace.Stack
}

func (p *process) printed(hit *backend.Hit) {
	s := &p.sanitizer
	if first := hit.Values[0] == 0; s.reports > maxReports || !first && !s.more {
		return
	} else if first && s.report == nil {
		s.stack = p.stack(hit)
	}
	s.more = len(hit.Text) >= probe.PrintPiece
	lines := strings.Split(s.line+hit.Text[:min(len(hit.Text), probe.PrintPiece)], "\n")
	for _, line := range lines[:len(lines)-1] {
		p.readReportLine(hit.At, colour.ReplaceAllString(line, ""))
	}
	const longestLine = 8 << 10
	s.line = lines[len(lines)-1]
	s.line = s.line[:min(len(s.line), longestLine)]
}

func (p *process) readReportLine(at backend.At, line string) {
	s := &p.sanitizer
	if m := frameLine.FindStringSubmatch(line); m != nil {
		// The address is inside the call, and the functions that were inlined there each repeat it.
		pc := p.frameAddress(m[1], m[2], m[3]) + 1
		if n := len(s.frames); n < unwind.MaxDepth && (n == 0 || s.frames[n-1].PC != pc) {
			s.frames = append(s.frames, unwind.Frame{PC: pc})
		}
		return
	}
	if s.into != nil && len(s.frames) > 0 {
		*s.into = p.space.Stack(s.frames, false)
	}
	s.frames, s.into = nil, nil
	if m := undefined.FindStringSubmatch(line); m != nil {
		// UBSan says all in one line. The rest of that may be the program's data.
		problem, _, _ := strings.Cut(m[1], ":")
		s.report = &trace.SanitizerReport{At: p.at(at), Tool: "UndefinedBehaviorSanitizer", Problem: problem, Stack: s.stack}
		p.endReport()
	} else if m := reportHeading.FindStringSubmatch(line); m != nil {
		s.report = &trace.SanitizerReport{At: p.at(at), Tool: m[1], Problem: m[2], Stack: s.stack}
	} else if s.report != nil {
		p.readReportDetail(line)
	}
}

func (p *process) readReportDetail(line string) {
	s := &p.sanitizer
	// In a report of a data race, the previous write is no free.
	ofFreedBlock := strings.HasSuffix(s.report.Problem, "-free")
	if m := freedHeading.FindStringSubmatch(line); m != nil && ofFreedBlock {
		s.report.Freer, _ = strconv.Atoi(cmp.Or(m[1], m[2]))
		s.into = &s.report.Freed
	} else if bornHeading.MatchString(line) {
		s.into = &s.report.Allocated
	} else if m := blockExtent.FindStringSubmatch(line); m != nil {
		s.report.Size, _ = strconv.ParseUint(m[1], 10, 64)
		s.report.Block, _ = strconv.ParseUint(m[2], 0, 64)
	} else if strings.HasPrefix(line, "SUMMARY:") {
		p.endReport()
	}
}

// endReport writes the report that is being read, if there is one.
func (p *process) endReport() {
	if s := &p.sanitizer; s.report != nil {
		p.emit(s.report)
		p.Note(s.report.Tool+" reported "+s.report.Problem, false)
		s.report = nil
		s.reports++
	}
}

// frameAddress returns the address of a frame, which is given either as such, or as a file and an offset.
func (p *process) frameAddress(address, file, offset string) uint64 {
	addr, _ := strconv.ParseUint(cmp.Or(address, offset), 0, 64)
	if address != "" {
		return addr
	}
	for _, im := range p.space.Images() {
		if filepath.Base(im.Module.Path) == filepath.Base(file) {
			return im.Module.Bias + addr
		}
	}
	return 0
}
