package record

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/internal/addrspace"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/inspect"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
)

// The values of r_debug.r_state.
const (
	listConsistent = 0
	listDeleting   = 2
)

// loaderHit follows the loader, which reports before and after each change to its list.
func (p *process) loaderHit(t *thread, hit *backend.Hit) time.Duration {
	list := hit.Loader
	if list == nil {
		var err error
		if list, err = inspect.Loader(hit.Memory, p.space.Arch, hit.Values[0], p.listing()); err != nil {
			p.listed = nil
			p.Gap(hit.At, trace.GapDetail, hit.Time, 0, fmt.Sprintf("cannot read the loader's list of libraries: %v", err))
			return 0
		}
	}
	if list.State == listDeleting && p.unloading == 0 {
		p.end(hit.At, t, trace.ELFDestructor)
		p.unloading, p.unloader = hit.Time, hit.TID
	}
	if list.State != listConsistent {
		return 0
	}
	var stack *trace.Stack
	if slices.ContainsFunc(p.space.Images(), func(im *addrspace.Image) bool { return im.LinkMap != 0 }) {
		stack = p.stack(hit)
	}
	loaded, unloaded := p.update(hit.At, list.Libraries, stack)
	p.unloading = 0
	p.listed = list.Libraries
	if hit.Memory == nil {
		for _, im := range loaded {
			p.placedLate(hit.At, im)
		}
	}
	if stack == nil {
		p.out.hurry()
	}
	if unloaded {
		p.releaseIfDue()
		return p.shaker.step(p)
	}
	return 0
}

func (p *process) listing() inspect.Listing {
	listing := inspect.Listing{Libraries: p.listed, Shrunk: p.unloading != 0, Closed: p.closed}
	if p.loader != nil && listing.Shrunk {
		if global, ok := p.loader.Binary.Exported("_rtld_global"); ok {
			listing.Global = p.loader.Module.Bias + global.Addr
		}
	}
	return listing
}

// changed returns the part of the loader's list that differs from the last one, and the images that were in its place.
func (p *process) changed(list []backend.Library) (now []backend.Library, before []*addrspace.Image) {
	if p.listed == nil {
		return list, slices.Clone(p.space.Images())
	}
	old := p.listed
	same := func(a, b *backend.Library) bool { return a.LinkMap == b.LinkMap && a.Dynamic == b.Dynamic }
	for min(len(old), len(list)) > 0 && same(&old[0], &list[0]) {
		old, list = old[1:], list[1:]
	}
	for min(len(old), len(list)) > 0 && same(&old[len(old)-1], &list[len(list)-1]) {
		old, list = old[:len(old)-1], list[:len(list)-1]
	}
	for _, lib := range old {
		if im := p.space.Loaded(lib.Dynamic); im != nil && im.LinkMap == lib.LinkMap {
			before = append(before, im)
		}
	}
	return list, before
}

// update makes the space match the loader's list.
func (p *process) update(at backend.At, list []backend.Library, stack *trace.Stack) (loaded []*addrspace.Image, unloaded bool) {
	if len(list) == 0 {
		return nil, false
	}
	list, before := p.changed(list)
	listed := make(map[*addrspace.Image]bool, len(list))
	var fresh []backend.Library
	for _, lib := range list {
		if im := p.space.Loaded(lib.Dynamic); im != nil && im.Dynamic == lib.Dynamic {
			listed[im] = true
			if im.LinkMap == 0 {
				im.LinkMap = lib.LinkMap
			}
		} else if lib.Dynamic != 0 {
			fresh = append(fresh, lib)
		}
	}
	for _, im := range before {
		if !listed[im] && im.LinkMap != 0 && !im.Module.Main {
			p.unload(at, im)
			unloaded = true
		}
	}
	for _, lib := range fresh {
		loaded = append(loaded, p.loadLibrary(at, lib, stack))
	}
	if stack == nil {
		p.findStaticTLS(loaded)
		p.watchImages(at, p.space.Images())
	} else {
		p.watchImages(at, loaded)
	}
	if p.direct[probe.FiniCall] {
		p.probeELFDestructors(at)
	}
	return loaded, unloaded
}

// findStaticTLS places the TLS blocks of the libraries that a program starts with.
func (p *process) findStaticTLS(images []*addrspace.Image) {
	live := p.inspect(p.memory())
	for _, im := range images {
		if im.Binary == nil {
			continue
		}
		if size, _ := im.Binary.TLS(); size != 0 {
			im.StaticTLS, _ = live.StaticTLS(im.LinkMap)
		}
	}
}

// placedLate says what may have been missed in a library that ran on while its probes were placed.
func (p *process) placedLate(at backend.At, im *addrspace.Image) {
	switch {
	case im.Probes.Libc:
		p.recoverState(at)
		p.lateGap(at, "its probes were placed while it was starting")
	case slices.ContainsFunc(im.Probes.Probes, func(pr *probe.Probe) bool { return pr.Object != nil }):
		p.emit(&trace.Gap{
			At: p.at(backend.At{Time: backend.Now(), PID: p.pid}), Kind: trace.GapLibrary, Since: p.elapsed(at.Time), Module: im.Module,
			Text: filepath.Base(im.Module.Path) + " ran while its probes were placed; --backend ptrace sees its first calls",
		})
	}
}

func (p *process) inspect(memory io.ReaderAt) *inspect.Process {
	var images []inspect.Image
	for _, im := range p.space.Images() {
		if im.Binary != nil {
			images = append(images, inspect.Image{Binary: im.Binary, Bias: im.Module.Bias, Layout: &im.Probes.Layout})
		}
	}
	live := inspect.New(memory, p.space.Arch, images)
	if main := p.threads[p.pid]; main != nil && main.tp != 0 {
		live.Know(main.tp)
	}
	return live
}

func (p *process) dlclose(t *thread, hit *backend.Hit) {
	event := &trace.Dlclose{At: p.at(hit.At), Stack: p.stack(hit)}
	for _, im := range p.space.Images() {
		if im.LinkMap != 0 && im.LinkMap == hit.Values[0] {
			event.Module = im.Module
		}
	}
	t.closing++
	p.closed = hit.Values[0]
	p.emitTailCall(event.At, p.tailCall(hit, event.Stack))
	p.emit(event)
}

func (p *process) dlcloseReturn(t *thread, hit *backend.Hit) {
	if t.closing > 0 {
		p.end(hit.At, t, trace.ELFDestructor)
		t.closing--
		p.emit(&trace.DlcloseReturn{At: p.at(hit.At)})
	}
}
