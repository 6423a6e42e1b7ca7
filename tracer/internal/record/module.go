package record

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/internal/addrspace"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
)

const (
	pageSize = 4096
	// maxVDSO is more than the vDSO takes. Reading stops at its end or goes on into another mapping, harmlessly.
	maxVDSO = 8 * pageSize
	// maxSearched bounds the binaries whose probes are remembered.
	maxSearched = 32
)

// loadProgram records what the kernel itself maps: the program, its loader and the vDSO.
func (p *process) loadProgram(at backend.At, path string, program *symbolize.Binary) error {
	if program.Arch() == nil {
		return fmt.Errorf("%s is for a processor that cannot be traced", path)
	}
	aux, err := p.auxv(p.space.Arch.WordSize)
	if err != nil {
		return err
	}
	if aux[auxEntry] == 0 {
		return errors.New("it was in the middle of an exec or an exit")
	}
	main := p.newImage(path, program, aux[auxEntry]-program.Entry())
	// The loader can be run as a program. Then it stays a system module, and loads the real one.
	if program.Soname() == "" || !main.Module.System {
		main.Module.Main, main.Module.System = true, false
	}
	if size, align := program.TLS(); size != 0 {
		main.StaticTLS = p.space.Arch.ProgramTLS(size, align)
	}
	p.load(at, main, nil)
	p.releaseBinaries()

	if vdso := p.vdso(aux[auxVDSO]); vdso != nil {
		lo, _ := vdso.Extent()
		im := p.newImage("[vdso]", vdso, aux[auxVDSO]-lo)
		im.Module.System = true
		p.load(at, im, nil)
	}
	if base := aux[auxInterpreter]; base != 0 {
		loader, path, err := p.openLibrary(backend.Library{Path: program.Interp(), Bias: base, Dynamic: base})
		if err != nil {
			return fmt.Errorf("cannot read its loader: %w", err)
		}
		p.loader = p.newImage(path, loader, base)
		p.load(at, p.loader, nil)
	} else {
		p.watchImages(at, []*addrspace.Image{main})
	}
	return nil
}

func (p *process) vdso(addr uint64) *symbolize.Binary {
	size := p.space.Arch.WordSize
	if p.vdsos[size] == nil && addr != 0 {
		image := make([]byte, maxVDSO)
		n, _ := p.memory().ReadAt(image, int64(addr))
		p.vdsos[size], _ = symbolize.Parse("[vdso]", image[:n]) // Without it, its frames have no names.
	}
	return p.vdsos[size]
}

func (p *process) newImage(path string, binary *symbolize.Binary, bias uint64) *addrspace.Image {
	set := p.probes[binary]
	if set == nil {
		// The table keeps its binaries open, and only the system's that are in use are worth that.
		if len(p.probes) >= maxSearched {
			needed := p.neededBinaries()
			maps.DeleteFunc(p.probes, func(b *symbolize.Binary, set *probe.Set) bool { return !set.System || !needed[b] })
		}
		set = p.binaries.find(binary)
		p.probes[binary] = set
	}
	lo, hi := binary.Extent()
	return &addrspace.Image{
		Module: &trace.Module{
			Path: path, BuildID: binary.BuildID(), System: set.System, Needed: strings.Join(binary.Needed(), "\n"),
			Start: bias + lo&^(pageSize-1), End: bias + (hi+pageSize-1)&^(pageSize-1), Bias: bias,
		},
		Binary: binary, Probes: set, Dynamic: bias + binary.Dynamic(),
	}
}

// load maps an image and puts its probes in place.
func (p *process) load(at backend.At, im *addrspace.Image, stack *trace.Stack) {
	p.space.Load(im)
	p.findInterpreter(at, im)
	p.emit(&trace.Load{At: p.at(at), Module: im.Module, Stack: stack})
	if p.placer == nil {
		return
	}
	p.watchCells(im)
	p.Note(im.Probes.Note, len(im.Probes.Direct) == 0)
	if im.Probes.Unseen != "" {
		p.gapOnce(at, im.Probes.Unseen)
	}
	for _, missing := range im.Probes.Missing {
		p.emit(p.probeGap(at, im, missing))
	}
	p.place(at, im, p.holding(p.spare(im.Probes.Probes)))
	for _, kind := range im.Probes.Direct {
		p.direct[kind] = true
	}
}

func (p *process) place(at backend.At, im *addrspace.Image, probes []*probe.Probe) {
	if len(probes) == 0 {
		return
	}
	if refused := p.placer.Place(p.pid, im.Binary, im.Module.Bias, probes); len(refused) > 0 {
		gap := p.probeGap(at, im, fmt.Sprintf("%d of %d probes could not be placed: %v", len(refused), len(probes), refused[0].Err))
		gap.Blind = p.isUnseen(p.pid) && 2*len(refused) > len(probes)
		p.emit(gap)
	}
}

func (p *process) probeGap(at backend.At, im *addrspace.Image, text string) *trace.Gap {
	return &trace.Gap{
		At: p.at(at), Kind: trace.GapProbe, Since: p.elapsed(at.Time),
		Module: im.Module, Text: filepath.Base(im.Module.Path) + ": " + text,
	}
}

// loadLibrary records an entry of the loader's list. A file that cannot be read costs its names.
func (p *process) loadLibrary(at backend.At, lib backend.Library, stack *trace.Stack) *addrspace.Image {
	binary, path, err := p.openLibrary(lib)
	var im *addrspace.Image
	if err == nil {
		im = p.newImage(path, binary, lib.Bias)
	} else {
		// Linkers put the dynamic section after the code, so this covers every frame.
		module := &trace.Module{Path: path, Start: lib.Bias, End: lib.Dynamic&^(pageSize-1) + pageSize, Bias: lib.Bias}
		im = &addrspace.Image{Module: module, Probes: &probe.Set{}}
		kind := trace.GapDetail
		if probe.IsSystem(filepath.Base(lib.Path)) {
			kind = trace.GapProbe
		}
		p.Gap(at, kind, at.Time, 0, fmt.Sprintf("no names or probes for %s: %v", cmp.Or(path, "the program"), err))
	}
	im.LinkMap, im.Dynamic = lib.LinkMap, lib.Dynamic
	im.Module.Main = lib.Path == ""
	p.load(at, im, stack)
	return im
}

// descriptorPath is how a program names one of its open files, such as a library in a memfd.
var descriptorPath = regexp.MustCompile(`^/(?:dev|proc/[^/]+)/fd/(\d+)$`)

// openLibrary finds the very file that the process has mapped, which the loader's
// name for it may no longer lead to.
func (p *process) openLibrary(lib backend.Library) (*symbolize.Binary, string, error) {
	path := lib.Path
	if path != "" && !filepath.IsAbs(path) {
		cwd, _ := filepath.EvalSymlinks(p.path("cwd"))
		path = filepath.Join(cwd, path)
	}
	var binary *symbolize.Binary
	var err error
	if fd := descriptorPath.FindStringSubmatch(path); fd != nil {
		file := p.path("fd/" + fd[1])
		path = cmp.Or(linkTarget(file), path)
		binary, err = p.binaries.OpenAs(p.root, path, file)
	} else if own, ok := strings.CutPrefix(path, "/proc/self/"); ok {
		binary, err = p.binaries.OpenAs(p.root, path, p.path(own))
	} else {
		binary, err = p.binaries.Open(p.root, path)
	}
	if err == nil && p.isMapped(binary, lib) {
		return binary, path, nil
	}
	if err == nil {
		err = errors.New("the file was replaced after it was loaded")
	}
	m, ok := p.mappingAt(lib.Dynamic)
	if !ok {
		return nil, path, err
	}
	// Only a privileged tracer may open map_files, which leads even to a deleted file.
	for _, file := range []string{p.path(fmt.Sprintf("map_files/%x-%x", m.start, m.end)), p.path("root" + m.path), m.path} {
		if binary, err := p.binaries.OpenAs(p.root, m.path, file); err == nil && p.isMapped(binary, lib) {
			return binary, m.path, nil
		}
	}
	if os.Geteuid() != 0 {
		err = fmt.Errorf("%w; root can read it all the same", err)
	}
	return nil, m.path, err
}

// isMapped compares the start of a file, which holds its layout and build id, with what is in memory.
func (p *process) isMapped(binary *symbolize.Binary, lib backend.Library) bool {
	want, got := binary.Head(), lib.Head
	if len(got) == 0 {
		lo, _ := binary.Extent()
		got = make([]byte, len(want))
		n, _ := p.memory().ReadAt(got, int64(lib.Bias+lo&^(pageSize-1)))
		got = got[:n]
	}
	n := min(len(want), len(got))
	return bytes.Equal(want[:n], got[:n])
}

func (p *process) unload(at backend.At, im *addrspace.Image) {
	p.space.Unload(im)
	p.forgetInterpreter(im)
	if im.Binary != nil && p.placer != nil {
		p.placer.Forget(p.pid, im.Binary, im.Module.Bias)
	}
	for site := range p.probed {
		if im.Contains(site.addr) {
			delete(p.probed, site)
		}
	}
	maps.DeleteFunc(p.watched, func(_ uint64, w watch) bool { return w.image == im })
	for function := range p.examined {
		if function.Module == im.Module {
			delete(p.examined, function)
		}
	}
	// What a library registered ends with it. Without this, reloading would use ever more memory.
	p.registered = without(p.registered, func(r *trace.Register) bool { return r.Owner == im.Module })
	p.finished = without(p.finished, func(c *trace.Call) bool {
		if v := c.Object.Variable; v != nil && !v.TLS {
			if holder := p.space.Image(c.Object.Addr); holder == nil || holder.Module != v.Module {
				return true // Another library has taken the place of the object's.
			}
		}
		return c.Function.Module == im.Module && (c.Object.Variable == nil || c.Object.Variable.Module == im.Module)
	})
	since := at.Time
	if p.unloading != 0 {
		since = min(since, p.unloading)
	}
	p.emit(&trace.Unload{At: p.at(at), Module: im.Module, Since: p.elapsed(since)})
}

// without filters a slice whose array a forked child may share.
func without[T any](list []T, drop func(T) bool) []T {
	if !slices.ContainsFunc(list, drop) {
		return list
	}
	return slices.DeleteFunc(slices.Clone(list), drop)
}
