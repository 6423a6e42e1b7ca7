package ebpf

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"github.com/ortrace/ortrace/bpf"
	"golang.org/x/sys/unix"
)

const probeProgram = "on_probe"

// kernel is what the back end has loaded into the kernel.
type kernel struct {
	spec        *ebpf.CollectionSpec
	types       *btf.Cache
	objects     *ebpf.Collection
	tracepoints []io.Closer
	controlPage []byte
	control     *bpf.RawControl
	ring        *ring
	// multi is the probe program for uprobe_multi links, or nil. A program fits one kind of link only.
	multi, perf *ebpf.Program
	recipes     map[bpf.RawRecipe]uint32
	// spareRecipes are numbers that are free again.
	spareRecipes []uint32
}

func load(o options) (*kernel, error) {
	k := &kernel{types: btf.NewCache(), recipes: map[bpf.RawRecipe]uint32{}}
	if err := k.load(o); err != nil {
		_ = k.close()
		return nil, explainLoad(err)
	}
	return k, nil
}

func (k *kernel) load(o options) (err error) {
	if k.spec, err = bpf.LoadRaw(); err != nil {
		return err
	}
	if o.ringSize != 0 {
		k.spec.Maps["ring"].MaxEntries = o.ringSize
	}
	multi := !o.perfLinks && haveMulti()
	if multi {
		k.spec.Programs[probeProgram].AttachType = ebpf.AttachTraceUprobeMulti
	}
	if err := k.loadObjects(); err != nil {
		return err
	}
	if program := k.objects.DetachProgram(probeProgram); multi {
		k.multi = program
	} else {
		k.perf = program
	}
	if k.controlPage, err = unix.Mmap(k.objects.Maps["controls"].FD(), 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return err
	}
	if _, err = k.objects.Programs["identify"].Run(nil); err != nil {
		return err
	}
	buffer := k.objects.Maps["ring"]
	k.control = view[bpf.RawControl](k.controlPage)
	k.control.RingSize, k.control.Enabled = uint64(buffer.MaxEntries()), 1
	for _, program := range k.objects.Programs {
		if program.Type() == ebpf.Tracing {
			tracepoint, err := link.AttachTracing(link.TracingOptions{Program: program})
			if err != nil {
				return err
			}
			k.tracepoints = append(k.tracepoints, tracepoint)
		}
	}
	k.ring, err = newRing(buffer.FD(), int(buffer.MaxEntries()), k.control, o)
	return err
}

// loadObjects makes the maps, and then loads the programs side by side: verifying them is most of ortrace's start.
func (k *kernel) loadObjects() (err error) {
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { _, _ = k.types.Kernel() }) // The programs ask again, and report the error.
	mapsOnly := *k.spec
	mapsOnly.Programs = nil
	if k.objects, err = ebpf.NewCollection(&mapsOnly); err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(k.spec.Programs))
	programs, errs := make([]*ebpf.Program, len(names)), make([]error, len(names))
	for i, name := range names {
		group.Go(func() { programs[i], errs[i] = k.loadProgram(name) })
	}
	group.Wait()
	for i, program := range programs {
		if program != nil {
			k.objects.Programs[names[i]] = program
		}
	}
	return cmp.Or(errs...)
}

func (k *kernel) loadProgram(name string) (*ebpf.Program, error) {
	// Unless it is given the kernel's types, the library reads those of every kernel module too.
	types, err := k.types.Kernel()
	if err != nil {
		return nil, err
	}
	one := *k.spec
	one.Programs = map[string]*ebpf.ProgramSpec{name: k.spec.Programs[name]}
	loaded, err := ebpf.NewCollectionWithOptions(&one, ebpf.CollectionOptions{
		Cache: k.types, MapReplacements: k.objects.Maps, Programs: ebpf.ProgramOptions{KernelTypes: types},
	})
	if err != nil {
		return nil, err
	}
	defer loaded.Close()
	return loaded.DetachProgram(name), nil
}

// perfProgram returns the probe program for perf links, which a kernel with uprobe_multi seldom needs.
func (k *kernel) perfProgram() (*ebpf.Program, error) {
	if k.perf != nil {
		return k.perf, nil
	}
	k.spec.Programs[probeProgram].AttachType = ebpf.AttachNone
	var err error
	k.perf, err = k.loadProgram(probeProgram)
	return k.perf, err
}

// follow has the tracepoints report a process, its threads and its descendants from now on.
func (k *kernel) follow(pidfd int) error {
	err := k.objects.Maps["threads"].Update(int32(pidfd), &bpf.RawThread{}, ebpf.UpdateNoExist)
	if err != nil && !errors.Is(err, ebpf.ErrKeyExist) {
		return err
	}
	return nil
}

// intern returns the number by which the probe program finds a recipe.
func (k *kernel) intern(recipe bpf.RawRecipe) (uint32, error) {
	id, ok := k.recipes[recipe]
	if !ok {
		id = uint32(len(k.recipes) + 1)
		if n := len(k.spareRecipes); n > 0 {
			id, k.spareRecipes = k.spareRecipes[n-1], k.spareRecipes[:n-1]
		}
		if err := k.objects.Maps["recipes"].Put(id, &recipe); err != nil {
			return 0, fmt.Errorf("too many different probes: %w", err)
		}
		k.recipes[recipe] = id
	}
	return id, nil
}

func (k *kernel) lost() uint64 { return atomic.LoadUint64(&k.control.Lost) }

// close frees everything. Each link waits for the kernel's grace periods, so they wait together.
func (k *kernel) close() error {
	err := closeAll(k.tracepoints)
	if k.ring != nil {
		err = errors.Join(err, k.ring.close())
	}
	if k.controlPage != nil {
		err = errors.Join(err, unix.Munmap(k.controlPage))
	}
	if k.objects != nil {
		k.objects.Close()
	}
	return errors.Join(err, k.multi.Close(), k.perf.Close())
}

func closeAll(closers []io.Closer) error {
	const together = 256
	var errs [together]error
	var group sync.WaitGroup
	for first := range min(together, len(closers)) {
		group.Go(func() {
			for i := first; i < len(closers); i += together {
				errs[first] = errors.Join(errs[first], closers[i].Close())
			}
		})
	}
	group.Wait()
	return errors.Join(errs[:]...)
}

// view returns bytes that the programs wrote as the struct that they are.
func view[T any](b []byte) *T {
	var zero T
	return (*T)(unsafe.Pointer(unsafe.SliceData(b[:unsafe.Sizeof(zero)])))
}
