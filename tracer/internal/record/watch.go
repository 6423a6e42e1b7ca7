package record

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/internal/addrspace"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Beside libc's own places, the recorder watches whole functions: those that shut libraries down, those that start
// them again, and those by which a stop signal arrives. They are chosen by their names, so some turn out to be on the
// program's hot path. Each therefore has an allowance of hits, after which its probes are taken out.

// maxWatched bounds the functions that are chosen by their names in one process.
const maxWatched = 400

// allowances gives the hits, of entries and exits together, that a function may have in one process.
var allowances = map[probe.Role]int{
	probe.Ends: 48, probe.Starts: 24, probe.ClosesInterpreter: 4000,
	probe.AwaitsSignal: 4000, probe.OpensSignalFile: 4000, probe.Reads: 4000, probe.HandlesSignal: 4000,
}

// watch is a function that has probes at its entry and exits.
type watch struct {
	probe.Wanted
	image  *addrspace.Image
	probes []*probe.Probe
	// left is what remains of the allowance.
	left int
	// own marks a function whose calls count even if they come from its own module.
	own bool
}

// candidate is a function that may be watched.
type candidate struct {
	probe.Wanted
	image *addrspace.Image
	// entry is an address in the image's file.
	entry uint64
	own   bool
}

// watchImages watches the functions that new images import, and those of their own that are known or were asked for.
func (p *process) watchImages(at backend.At, images []*addrspace.Image) {
	if p.placer == nil {
		return
	}
	var candidates []candidate
	for _, im := range images {
		candidates = append(candidates, p.ownCandidates(im)...)
		candidates = append(candidates, p.imported(im, func(w probe.Wanted) bool { return w.Role != probe.Starts })...)
	}
	// A start matters only in a library that can be shut down. Of those that the
	// system's libraries call, which are hundreds, only the counterpart of a shutdown does.
	libraries, stems := map[*addrspace.Image]bool{}, map[string]bool{}
	for _, c := range candidates {
		if c.Role == probe.Ends {
			libraries[c.image], stems[c.Stem()] = true, true
		}
	}
	for _, im := range images {
		starts := p.imported(im, func(w probe.Wanted) bool { return w.Role == probe.Starts && (!distributed(im) || stems[w.Stem()]) })
		candidates = append(candidates, slices.DeleteFunc(starts, func(c candidate) bool { return !libraries[c.image] })...)
	}
	p.watchAll(at, candidates)
}

// imported returns the definitions of those imports of an image that keep accepts.
func (p *process) imported(im *addrspace.Image, keep func(probe.Wanted) bool) []candidate {
	var found []candidate
	for _, w := range im.Probes.Imports {
		if w.Common && distributed(im) || !keep(w) {
			continue
		}
		if c, ok := p.definition(w); ok {
			found = append(found, c)
		}
	}
	return found
}

// distributed reports a library of the system's. What those close and free among themselves is
// seldom a program's shutdown.
func distributed(im *addrspace.Image) bool {
	path := strings.TrimPrefix(im.Module.Path, "/usr")
	return !im.Module.Main && strings.HasPrefix(path, "/lib")
}

// ownCandidates returns the functions that an image calls itself: those of a host, and those that the user has named.
func (p *process) ownCandidates(im *addrspace.Image) []candidate {
	if im.Binary == nil || im.Module.System {
		return nil
	}
	var found []candidate
	for _, w := range im.Probes.Hosted {
		found = append(found, candidate{w.Wanted, im, w.Entry, true})
	}
	for _, name := range p.shutdownFuncs {
		for _, symbol := range im.Binary.FunctionsNamed(name) {
			p.foundFuncs[name] = true
			w := probe.Wanted{Symbol: symbol.Name, Role: probe.Ends, Kind: trace.ShutdownClose}
			found = append(found, candidate{w, im, symbol.Addr, true})
		}
	}
	return found
}

// definition finds an imported function. Signals are awaited in libc, and nothing else of libc's is watched.
func (p *process) definition(w probe.Wanted) (candidate, bool) {
	c, inLibc := p.exporter(w, func(im *addrspace.Image) bool { return im.Probes.Libc })
	endsOrStarts := w.Role == probe.Ends || w.Role == probe.Starts
	if inLibc || !endsOrStarts {
		return c, inLibc && !endsOrStarts && !c.image.Binary.IsGo()
	}
	c, ok := p.exporter(w, func(im *addrspace.Image) bool { return !im.Module.System })
	return c, ok && !c.image.Binary.IsGo()
}

// exporter finds a function among some of the images.
func (p *process) exporter(w probe.Wanted, among func(*addrspace.Image) bool) (candidate, bool) {
	for _, im := range p.space.Images() {
		if im.Binary == nil || !among(im) {
			continue
		}
		if symbol, ok := im.Binary.Exported(w.Symbol); ok && symbol.Kind == symbolize.Func {
			return candidate{Wanted: w, image: im, entry: symbol.Addr}, true
		}
	}
	return candidate{}, false
}

// watchAll places the probes of each library together, since every placing has a price of its own.
func (p *process) watchAll(at backend.At, candidates []candidate) {
	batches := map[*addrspace.Image][]*probe.Probe{}
	for _, c := range candidates {
		entry := c.image.Module.Bias + c.entry
		if p.watched[entry].image != nil {
			continue
		}
		if len(p.watched) >= maxWatched && (c.Role == probe.Starts || c.Common) {
			p.gapOnce(at, fmt.Sprintf("more than %d functions look like shutdown calls; the rest are not recorded", maxWatched))
			continue
		}
		probes := p.holding(c.image.Probes.Watch(c.image.Binary, c.entry, c.Role))
		p.watched[entry] = watch{c.Wanted, c.image, probes, allowances[c.Role], c.own}
		batches[c.image] = append(batches[c.image], probes...)
	}
	for _, im := range p.space.Images() {
		if len(batches[im]) == 0 {
			continue
		}
		if refused := p.placer.Place(p.pid, im.Binary, im.Module.Bias, batches[im]); len(refused) > 0 {
			p.gapOnce(at, fmt.Sprintf("some shutdown calls of %s are not recorded: %v", filepath.Base(im.Module.Path), refused[0].Err))
		}
	}
}

// watchHit hands the hit of a watched function to its role.
func (p *process) watchHit(t *thread, hit *backend.Hit) {
	entry := hit.Bias + hit.Probe.Entry
	w := p.watched[entry]
	if w.left == 0 {
		return
	}
	w.left--
	p.watched[entry] = w
	entering := hit.Probe.Kind == probe.Enter
	switch {
	case w.left == 0:
		p.unwatch(hit.At, entry, &w)
	case w.Role == probe.Ends && entering:
		p.shutdown(t, &w, hit)
	case w.Role == probe.Ends:
		p.shutdownReturn(t, hit)
	case w.Role == probe.Starts:
		p.startup(&w, hit)
	case w.Role == probe.ClosesInterpreter:
		p.closeInterpreter(t, &w, hit)
	default:
		p.signalHit(t, w.Role, hit)
	}
}

func (p *process) unwatch(at backend.At, entry uint64, w *watch) {
	p.placer.Remove(p.pid, w.image.Binary, w.image.Module.Bias, w.probes)
	name := symbolize.Demangle(w.Symbol)
	switch w.Role {
	case probe.ClosesInterpreter:
	case probe.Starts:
		p.emit(&trace.Frequent{At: p.at(at), Function: p.space.Function(entry), Starts: true})
	case probe.Ends:
		p.abandonShutdowns(at, entry)
		p.emit(&trace.Frequent{At: p.at(at), Function: p.space.Function(entry)})
		if w.Kind.Teardown() {
			p.gapOnce(at, name+" was called too often to be a shutdown, and its later calls are not recorded")
		}
	default:
		p.gapOnce(at, name+" was called too often to watch, so a stop signal that came through it later is not recorded")
	}
}

// gapOnce writes a gap that would be the same in every process of a test suite.
func (r *Recorder) gapOnce(at backend.At, text string) {
	if !r.notes[text] {
		r.notes[text] = true
		r.Gap(at, trace.GapDetail, at.Time, 0, text)
	}
}

// reportUnfound leaves a gap for each function that the user named and no program had.
func (r *Recorder) reportUnfound(at backend.At) {
	for _, name := range r.shutdownFuncs {
		if !r.foundFuncs[name] {
			r.gapOnce(at, fmt.Sprintf("no traced file has a function named %s; it may have been inlined or stripped", name))
		}
	}
}
