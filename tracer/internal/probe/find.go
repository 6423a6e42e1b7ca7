package probe

import (
	"bytes"
	"debug/elf"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/insn"
	"github.com/ortrace/ortrace/tracer/internal/probe/internal/ssa"
)

// Set is what there is to probe in one binary. Callers must not change it.
type Set struct {
	Probes []*Probe
	// Missing has a sentence for each thing that this binary should have had but that was not found.
	Missing []string
	// Unseen is a sentence on the objects of a runtime that are not recorded, which hides nothing else.
	Unseen string
	// Note says which libc this is and how its call sites were found.
	Note string
	// Direct lists those of KeyCall, TLSCall, HandlerCall and FiniCall whose call sites were
	// not found. The registered functions have to be probed themselves: see Function.
	Direct []Kind
	// System marks libc, the loader, and the C++ and sanitizer runtimes.
	System bool
	// Libc marks the binary that holds the thread library, which may be a static program.
	// Before glibc 2.34 that is libpthread, which a program need not load.
	Libc bool
	// Names names functions that the binary's symbols may not, by their address in the file.
	Names map[uint64]string
	// Layout is what the search learnt about libc's data.
	Layout Layout
	// Imports are the functions of other modules that are worth watching, and Hosted those of the binary itself.
	Imports []Wanted
	Hosted  []Hosted

	watched map[watchKey][]*Probe
}

// Layout says where one binary of a libc keeps its state. Addresses are those
// of the file, and whatever was not found, or is in another binary, is 0.
type Layout struct {
	Musl bool
	// Descriptor is the offset from the thread pointer of the thread's descriptor, whose address is its pthread_t.
	Descriptor int64
	// Keys is the address of key 0's destructor.
	Keys uint64
	// NoDestructor is what musl stores for a key that has none.
	NoDestructor uint64
	// Values is the offset from the thread pointer of the pointer to a thread's key values.
	Values int64
	// Routine is the offset in that descriptor of glibc's record of the start routine.
	Routine int64
	// Handlers is the address of the pointer to the newest block of exit handlers.
	Handlers uint64
	// HandlerCount is the address of musl's count of the handlers in that block.
	HandlerCount uint64
	// Trampoline is the handler that musl's atexit registers, with the real one as its argument.
	Trampoline uint64
	// TLSList is the offset from the thread pointer of the list of thread_local
	// destructors. In a library it is only known at run time, from the word at TLSListSlot.
	TLSList     int64
	TLSListSlot uint64
	// TLSMangled reports that the functions in that list are mangled.
	TLSMangled bool
}

// finder builds the Set of one binary.
type finder struct {
	Set
	// layout is that of the Set which will be returned, and so another finder's for one that works beside it.
	layout *Layout
	binary *symbolize.Binary
	word   int64
	reader *ssa.Code
	// static marks a program that has libc linked in.
	static bool
	// searched records that a call site was in a function that no symbol names.
	searched bool
}

func newFinder(b *symbolize.Binary) *finder {
	f := &finder{binary: b, word: int64(b.Arch().WordSize)}
	f.layout = &f.Layout
	return f
}

// Find returns the probes of any binary.
func Find(b *symbolize.Binary) *Set {
	f := newFinder(b)
	f.System = IsSystem(b.Soname())
	f.libc()
	f.exceptions()
	f.threadLocalFallback()
	f.sanitizerReports()
	f.onnxRuntime()
	f.onnxPython()
	f.markers(ownRuntime)
	f.wanted()
	return &f.Set
}

func (f *finder) libc() {
	b := f.binary
	flags, _ := b.DynamicTag(elf.DT_FLAGS_1)
	f.static = b.Interp() == "" && b.Soname() == "" && (b.Dynamic() == 0 || elf.DynFlag1(flags)&elf.DF_1_PIE != 0)
	switch soname := b.Soname(); {
	case f.static:
		f.staticProgram()
	case soname == "libc.so.6", soname == "libpthread.so.0", soname == "libdl.so.2":
		f.glibc()
	case strings.HasPrefix(soname, "ld-linux"):
		f.glibcLoader()
	case f.exports("_dl_debug_addr"):
		f.System = true
		f.musl()
	}
}

// descriptor finds the descriptor of a thread where the TLS blocks take the room above the thread pointer.
// It ends at that pointer, so its size has to be learnt from the code that returns it.
func (f *finder) descriptor() {
	if f.binary.Arch().TLSBelow {
		return
	}
	self := f.symbol("pthread_self", "__pthread_self")
	if self == 0 {
		return
	}
	fn := f.code().Function(self)
	for _, p := range fn.Points {
		offset, ok := p.Register(f.binary.Arch().Result).Minus(fn.ThreadPointer())
		if ok && p.Kind == insn.Return {
			f.layout.Descriptor = offset
		}
	}
}

func (f *finder) staticProgram() {
	tls, _ := f.binary.TLS()
	switch {
	case f.symbol("__run_exit_handlers") != 0 || f.symbol("__libc_setup_tls") != 0:
		f.glibc()
		f.glibcLoader()
	case f.symbol("__init_libc") != 0:
		f.musl()
	case f.binary.IsGo() && tls == 0:
		// Go has no libc unless it uses cgo, and then it has a thread-local block.
	default:
		f.Libc = true
		f.missing("the program is linked statically and has no symbols for a libc, so destructors, exit handlers and joins are not recorded")
	}
}

var systemLibraries = []string{
	"libc", "libpthread", "libdl", "librt", "libstdc++", "libc++", "libc++abi", "libgcc_s", "libunwind",
	"libasan", "libtsan", "liblsan", "libubsan", "libhwasan", "libortrace-quarantine",
	"libjemalloc", "libtcmalloc", "libtcmalloc_minimal", "libtcmalloc_and_profiler", "libmimalloc", "libtbbmalloc_proxy",
}

// IsSystem reports whether a library of this name is libc, the loader, an allocator, or a C++ or sanitizer runtime.
func IsSystem(soname string) bool {
	stem, _, _ := strings.Cut(soname, ".")
	return slices.Contains(systemLibraries, stem) || strings.HasPrefix(stem, "ld-linux") || stem == "libclang_rt"
}

// Sanitizer reports whether an executable was built with ASan, TSan, LSan or MSan.
func Sanitizer(b *symbolize.Binary) bool {
	f := newFinder(b)
	if f.needs("libasan.", "libtsan.", "liblsan.", "libclang_rt.asan", "libclang_rt.tsan") {
		return true
	}
	// A runtime that is linked in has to export its interceptors. It may have no
	// other symbols, but it names the variable from which it reads its options.
	if !f.exports("malloc") || !f.exports("pthread_create") {
		return false
	}
	_, constants, _ := b.Section(".rodata")
	return bytes.Contains(constants, []byte("SAN_OPTIONS"))
}

// code returns the reader, which most binaries never need.
func (f *finder) code() *ssa.Code {
	if f.reader == nil {
		f.reader = ssa.New(f.binary)
	}
	return f.reader
}

// symbol returns the address of the first of some names that the binary defines, or 0.
func (f *finder) symbol(names ...string) uint64 {
	for _, name := range names {
		if s, ok := f.binary.Lookup(name); ok {
			return s.Addr
		}
	}
	return 0
}

func (f *finder) exports(name string) bool {
	_, ok := f.binary.Exported(name)
	return ok
}

func (f *finder) needs(prefixes ...string) bool {
	return slices.ContainsFunc(f.binary.Needed(), func(library string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(library, prefix) })
	})
}

// versions returns the distinct addresses of a function's versions.
func (f *finder) versions(names ...string) (addrs []uint64) {
	for _, s := range f.binary.ExportedVersions(names[0]) {
		addrs = append(addrs, s.Addr)
	}
	if f.static {
		if addr := f.symbol(names...); addr != 0 {
			addrs = append(addrs, addr)
		}
	}
	slices.Sort(addrs)
	return slices.Compact(addrs)
}

func (f *finder) name(addr uint64, name string) {
	if f.Names == nil {
		f.Names = map[uint64]string{}
	}
	f.Names[addr] = name
}

// located names one of libc's internal functions, and notes whether it took the search to find it.
func (f *finder) located(addr uint64, name string) {
	if f.symbol(name) == 0 {
		f.searched = true
		f.name(addr, name)
	}
}

func (f *finder) missing(sentence string) {
	if !slices.Contains(f.Missing, sentence) {
		f.Missing = append(f.Missing, sentence)
	}
}
