package report

import (
	"slices"
	"strings"
)

// maxBuilds is the number of binaries that a report lists.
const maxBuilds = 12

// build is a binary of the program's own that has frames in a report.
type build struct {
	module, id string
	// stripped reports that a frame has no name, and lined that one has a line.
	stripped, lined bool
}

// stacks returns those that tell of something wrong.
func (r *Report) stacks() (stacks [][]Frame) {
	for _, f := range r.Findings {
		for _, e := range f.Evidence {
			if f.Severity != "note" {
				stacks = append(stacks, e.Stack)
			}
		}
	}
	for _, p := range r.Processes {
		if p.Capture != nil && (p.failed || r.Verb == "snapshot") {
			for _, s := range p.Capture.Stacks {
				stacks = append(stacks, s.Frames)
			}
		}
	}
	return stacks
}

func (r *Report) listBuilds() (builds []build) {
	for _, frame := range slices.Concat(r.stacks()...) {
		if frame.BuildID == "" || frame.System || frame.Interpreted {
			continue
		}
		i := slices.IndexFunc(builds, func(b build) bool { return b.id == frame.BuildID })
		if i < 0 {
			i, builds = len(builds), append(builds, build{module: frame.Module, id: frame.BuildID})
		}
		builds[i].stripped = builds[i].stripped || strings.HasPrefix(frame.Function, frame.Module+"+0x")
		builds[i].lined = builds[i].lined || frame.Line != 0
	}
	return builds
}

// builds lists the build ids by which debug files are found. A brief report gives only those of stripped binaries.
func (p *printer) builds() {
	builds := slices.DeleteFunc(p.listBuilds(), func(b build) bool { return p.brief && (b.lined || !b.stripped) })
	if len(builds) == 0 {
		return
	}
	p.heading("Build ids")
	var rows [][]span
	for _, b := range builds[:min(len(builds), maxBuilds)] {
		rows = append(rows, []span{{text: b.id}, {text: b.module}})
	}
	p.table(2, []column{{limit: 64}, {}}, rows)
	if slices.ContainsFunc(builds, func(b build) bool { return !b.lined }) {
		p.line(2, span{dim, "'ortrace symbolize' adds the missing names and lines from debug files."})
	}
}
