package ebpf

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cilium/ebpf/link"
	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// A uprobe belongs to a file and not to a mapping, and it outlasts an exec. So
// links are made once per process and probe, and a hit counts only if the Sink has
// placed that probe in the mapping where it fired.

// mapping is a binary in a process.
type mapping struct {
	binary *symbolize.Binary
	bias   uint64
}

// batch is the uprobes of one link.
type batch struct {
	binary *symbolize.Binary
	probes []*probe.Probe
	points []uint32
	link   io.Closer
	// hold is the kinds of probe that hold their thread, as decided for the whole call to Place.
	hold kinds
	// anchor is the thread on which perf links depend, or 0 for a uprobe_multi link.
	anchor int
}

// point is one uprobe. The upper half of its cookie is its key in Backend.points.
type point struct {
	process *process
	binary  *symbolize.Binary
	probes  []*probe.Probe
	// recipe is the first of its chain.
	recipe uint32
	// from and until bound its hits, while it overlaps with one that replaces it.
	from, until int64
}

// Method implements backend.Placer.
func (b *Backend) Method() probe.Method { return probe.Uprobe }

// Place implements backend.Placer.
func (b *Backend) Place(pid int, binary *symbolize.Binary, bias uint64, probes []*probe.Probe) (refused []backend.Refusal) {
	p := b.processes[pid]
	if p == nil {
		return refuse(nil, probes, fmt.Errorf("process %d is not traced", pid))
	}
	probes = slices.DeleteFunc(slices.Clone(probes), func(pr *probe.Probe) bool { return !b.wants(p, pr) })
	unlinked := slices.DeleteFunc(slices.Clone(probes), func(pr *probe.Probe) bool { return p.linked[pr] })
	if len(unlinked) > 0 {
		refused = b.link(p, binary, unlinked, leading(unlinked))
	}
	m := mapping{binary, bias}
	if p.placed[m] == nil {
		p.placed[m] = map[*probe.Probe]bool{}
	}
	for _, pr := range probes {
		p.placed[m][pr] = true
	}
	return refused
}

// Remove implements backend.Placer.
func (b *Backend) Remove(pid int, binary *symbolize.Binary, bias uint64, probes []*probe.Probe) {
	p := b.processes[pid]
	if p == nil {
		return
	}
	unwanted := map[*probe.Probe]bool{}
	for _, pr := range probes {
		delete(p.placed[mapping{binary, bias}], pr)
		if !p.places(pr) {
			unwanted[pr] = true
			delete(p.linked, pr)
		}
	}
	isUnwanted := func(pr *probe.Probe) bool { return unwanted[pr] }
	// A link cannot lose some of its uprobes, so the rest get a new one.
	b.relink(p, func(old *batch) bool { return slices.ContainsFunc(old.probes, isUnwanted) }, isUnwanted)
	b.closeRetired()
}

// places reports whether some mapping of the process has the probe.
func (p *process) places(pr *probe.Probe) bool {
	for _, placed := range p.placed {
		if placed[pr] {
			return true
		}
	}
	return false
}

// Forget implements backend.Placer.
func (b *Backend) Forget(pid int, binary *symbolize.Binary, bias uint64) {
	p := b.processes[pid]
	if p == nil {
		return
	}
	delete(p.placed, mapping{binary, bias})
	for m := range p.placed {
		if m.binary == binary {
			return
		}
	}
	b.unlink(p, func(old *batch) bool { return old.binary == binary })
}

// inherit gives a forked child the probes of its parent.
func (b *Backend) inherit(child, parent *process) (refused []backend.Refusal) {
	mapped := map[*symbolize.Binary]bool{}
	for m, probes := range parent.placed {
		child.placed[m], mapped[m.binary] = maps.Clone(probes), true
	}
	for _, old := range parent.batches {
		if mapped[old.binary] {
			refused = append(refused, b.link(child, old.binary, old.probes, old.hold)...)
		}
	}
	return refused
}

// inheritPtraceHook is for a vfork child, which does little before its exec, but may ask to be debugged.
// It gets the hook's whole link, which its next program most likely needs.
func (b *Backend) inheritPtraceHook(child, parent *process) {
	for _, old := range parent.batches {
		i := slices.IndexFunc(old.probes, func(pr *probe.Probe) bool { return pr.Kind == probe.HookPtrace })
		for m, placed := range parent.placed {
			if i >= 0 && placed[old.probes[i]] {
				child.placed[m] = map[*probe.Probe]bool{old.probes[i]: true}
				b.link(child, old.binary, old.probes, old.hold)
				return
			}
		}
	}
}

func refuse(refused []backend.Refusal, probes []*probe.Probe, err error) []backend.Refusal {
	for _, pr := range probes {
		refused = append(refused, backend.Refusal{Probe: pr, Err: err})
	}
	return refused
}

// site is a uprobe about to be made.
type site struct {
	probes         []*probe.Probe
	offset, cookie uint64
}

// link makes one uprobe for each address among the probes.
func (b *Backend) link(p *process, binary *symbolize.Binary, probes []*probe.Probe, hold kinds) []backend.Refusal {
	if binary.File() == nil {
		return refuse(nil, probes, errors.New("a uprobe needs a file"))
	}
	file, err := link.OpenExecutable("/proc/self/fd/" + strconv.Itoa(int(binary.File().Fd())))
	if err != nil {
		return refuse(nil, probes, err)
	}
	b.makeRoom(len(probes))
	sites, refused := b.sites(binary, probes, hold)
	anchor := 0
	// uprobe_multi takes only a leader, and places nothing for one that has exited.
	if b.kernel.multi == nil || p.leaderless {
		anchor = p.oldestThread()
	}
	var attach func(sites []site)
	attach = func(sites []site) {
		l, err := b.uprobes(file, p.pid, anchor, sites)
		switch {
		case err != nil && len(sites) > 1:
			// One instruction that the kernel will not probe fails the whole link.
			attach(sites[:len(sites)/2])
			attach(sites[len(sites)/2:])
		case err != nil:
			refused = refuse(refused, sites[0].probes, err)
		default:
			made := &batch{binary: binary, link: l, hold: hold, anchor: anchor}
			for _, s := range sites {
				id := uint32(s.cookie >> 32)
				b.points[id] = &point{process: p, binary: binary, probes: s.probes, recipe: uint32(s.cookie), until: math.MaxInt64}
				made.points, made.probes = append(made.points, id), append(made.probes, s.probes...)
			}
			for _, pr := range made.probes {
				p.linked[pr] = true
			}
			p.batches = append(p.batches, made)
		}
	}
	perLink := max(len(sites), 1)
	if anchor != 0 {
		perLink = 1
	}
	for some := range slices.Chunk(sites, perLink) {
		attach(some)
	}
	b.linkedAt = time.Now()
	return refused
}

func (b *Backend) sites(binary *symbolize.Binary, probes []*probe.Probe, hold kinds) ([]site, []backend.Refusal) {
	var sites []site
	var refused []backend.Refusal
	byAddr := map[uint64][]*probe.Probe{}
	for _, pr := range probes {
		byAddr[pr.Addr] = append(byAddr[pr.Addr], pr)
	}
	for _, addr := range slices.Sorted(maps.Keys(byAddr)) {
		shared := byAddr[addr]
		recipe, err := b.kernel.chain(binary.Arch(), shared, hold)
		offset, ok := binary.Offset(addr)
		if !ok || offset == 0 {
			err = fmt.Errorf("%#x is not in the file's code", addr)
		}
		if err != nil {
			refused = refuse(refused, shared, err)
			continue
		}
		b.lastPoint++
		sites = append(sites, site{shared, offset, uint64(b.lastPoint)<<32 | uint64(recipe)})
	}
	return sites, refused
}

// uprobes makes a uprobe_multi link for a process, or a perf link with one site for the thread anchor.
func (b *Backend) uprobes(file *link.Executable, pid, anchor int, sites []site) (io.Closer, error) {
	if anchor != 0 {
		program, err := b.kernel.perfProgram()
		if err != nil {
			return nil, err
		}
		return file.Uprobe("", program, &link.UprobeOptions{Address: sites[0].offset, Cookie: sites[0].cookie, PID: anchor})
	}
	options := &link.UprobeMultiOptions{PID: uint32(pid)}
	for _, s := range sites {
		options.Addresses, options.Cookies = append(options.Addresses, s.offset), append(options.Cookies, s.cookie)
	}
	return file.UprobeMulti(nil, b.kernel.multi, options)
}

// unlink drops batches. Their uprobes go on firing, unheard, until closeRetired gets to them.
func (b *Backend) unlink(p *process, drop func(*batch) bool) {
	p.batches = slices.DeleteFunc(p.batches, func(old *batch) bool {
		if !drop(old) {
			return false
		}
		for _, id := range old.points {
			delete(b.points, id)
		}
		for _, pr := range old.probes {
			delete(p.linked, pr)
		}
		b.retired = append(b.retired, old.link)
		return true
	})
}

func every(*batch) bool { return true }

// reanchor moves perf links away from a thread that is ending: they fire in all
// threads, but only while the one they were made for lives. A thread that is not
// held has been gone since the time given.
func (b *Backend) reanchor(p *process, tid int, held bool, since int64) {
	if p.death != nil || p.oldestThread() == tid {
		return
	}
	moved := b.relink(p, func(old *batch) bool { return old.anchor == tid }, func(*probe.Probe) bool { return false })
	if moved && !held {
		b.sink.Gap(backend.At{Time: backend.Now(), PID: p.pid}, trace.GapLost, since, 0, fmt.Sprintf(
			"the probes of process %d ended with its thread %d and were placed again; --backend ptrace has no such gap",
			p.pid, tid))
	}
}

// relink replaces the outdated batches with new ones that lack the unwanted probes, and reports whether there
// were any. Both fire for a while, so one moment divides the hits between them.
func (b *Backend) relink(p *process, outdated func(*batch) bool, unwanted func(*probe.Probe) bool) bool {
	stale := slices.DeleteFunc(slices.Clone(p.batches), func(old *batch) bool { return !outdated(old) })
	p.batches = slices.DeleteFunc(p.batches, outdated)
	kept := len(p.batches)
	var refused []backend.Refusal
	for _, old := range stale {
		refused = append(refused, b.link(p, old.binary, slices.DeleteFunc(old.probes, unwanted), old.hold)...)
	}
	now := backend.Now()
	for _, made := range p.batches[kept:] {
		for _, id := range made.points {
			b.points[id].from = now
		}
	}
	for _, old := range stale {
		for _, id := range old.points {
			b.points[id].until = now
		}
		// The old points stay, for the hits that are still in the ring.
		p.replaced, b.retired = append(p.replaced, old.points...), append(b.retired, old.link)
	}
	b.reportRefusals(p, now, refused)
	return len(stale) > 0
}

// forgetReplaced drops the points whose last hits have long left the ring. It is for just after a drain.
func (b *Backend) forgetReplaced(p *process) {
	for len(p.replaced) > 0 && b.points[p.replaced[0]].until < backend.Now()-int64(time.Second) {
		delete(b.points, p.replaced[0])
		p.replaced = p.replaced[1:]
	}
}

func (b *Backend) reportRefusals(p *process, since int64, refused []backend.Refusal) {
	if len(refused) > 0 {
		b.sink.Gap(backend.At{Time: since, PID: p.pid}, trace.GapProbe, since, 0,
			fmt.Sprintf("%d probes could not be placed in process %d: %v", len(refused), p.pid, refused[0].Err))
	}
}

const (
	// A perf link takes tens of milliseconds to close, and none can be made meanwhile. So they
	// are closed a few at a time, when none has been made for a while or descriptors pile up.
	quietTime  = 500 * time.Millisecond
	perfCloses = 4
)

// maxRetired returns how many links may await their closing. As many again may be in the midst of it.
func (b *Backend) maxRetired() int {
	if b.kernel.multi == nil || b.closingHarms() {
		return spareFiles()
	}
	// The kernel goes through all the links on an instruction whenever it adds or removes one.
	return min(spareFiles(), 256)
}

var spareFiles = sync.OnceValue(func() int {
	var files unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files) // It fails only on a bad address.
	return int(min(files.Cur/4, 2048))
})

// closingHarms reports whether a process would lose its probes. Closing a link removes its breakpoints from each
// process that no other link claims, and a uprobe_multi link claims none once its leader has exited.
func (b *Backend) closingHarms() bool {
	for _, p := range b.processes {
		if p.leaderless {
			return b.kernel.multi != nil
		}
	}
	return false
}

// closeRetired closes links in the background.
func (b *Backend) closeRetired() {
	n := len(b.retired)
	full := n >= b.maxRetired()
	if !full {
		if b.kernel.multi == nil {
			n = min(n, perfCloses)
			if time.Since(b.linkedAt) < quietTime {
				return
			}
		}
		if b.closingHarms() {
			return
		}
	}
	if full {
		b.closing.Lock()
	} else if n == 0 || !b.closing.TryLock() {
		return
	}
	links := b.retired[:n:n]
	b.retired = b.retired[n:]
	go func() {
		defer b.closing.Unlock()
		_ = closeAll(links) // The descriptors are gone whatever close says.
	}()
}
