package symbolize

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize/disasm"
)

// Rust starts every thread in one routine, and hands it a boxed closure of the standard library's own. Some calls
// further in, that closure calls __rust_begin_short_backtrace, which marks where the user's frames begin and is never
// inlined. The user's function is what that one calls, or what was inlined into it.

const (
	rustMarker = "_rust_begin_short_backtrace"
	// maxRustFunctions bounds the search. An unoptimised build has about ten functions on the way.
	maxRustFunctions = 200
)

// RustThreadBody returns the function that a Rust thread was spawned to run, and an address in it.
// vtable is that of the closure which the thread is handed.
func (b *Binary) RustThreadBody(vtable uint64) (addr uint64, body Frame, ok bool) {
	// call_once follows the destructor, the size and the alignment.
	shim := b.Pointer(vtable + 3*uint64(b.arch.WordSize))
	if !strings.Contains(b.Name(shim), "call_once") {
		return 0, Frame{}, false
	}
	type step struct {
		entry  uint64
		marked bool
	}
	reader, queue := disasm.NewReader(b.arch, linkage{b}), []step{{entry: shim}}
	for i := 0; i < min(len(queue), maxRustFunctions); i++ {
		marked := queue[i].marked || strings.Contains(b.Name(queue[i].entry), rustMarker)
		calls := slices.Clone(reader.Function(queue[i].entry, 0).Calls)
		slices.SortFunc(calls, func(x, y disasm.Call) int { return cmp.Compare(x.PC, y.PC) })
		for _, call := range calls {
			target, _ := call.Target.Exact()
			if b.Name(target) == "__rust_try" {
				target = firstArgument(reader, queue[i].entry, call)
			}
			next := step{target, marked}
			if isRustPlumbing(b.Name(target)) && !slices.Contains(queue, next) {
				queue = append(queue, next)
			}
			if !marked {
				continue
			}
			frames := b.Frames(call.PC)
			for _, frame := range slices.Backward(frames) {
				if isRustUsers(frame.Function) {
					return call.PC, frame, true
				}
			}
			// Without lines, one of several calls may come from a body that was inlined here.
			certain := len(calls) == 1 || len(frames) > 0 && frames[0].File != ""
			if callee := b.Frames(target); certain && isRustUsers(b.Name(target)) {
				return target, callee[len(callee)-1], true
			}
		}
	}
	return 0, Frame{}, false
}

// firstArgument returns the constant that a call passes first, or 0. That of __rust_try is the function to run.
func firstArgument(reader *disasm.Reader, entry uint64, call disasm.Call) (value uint64) {
	if site := reader.At(entry, call.PC, false, 0); site != nil {
		value, _ = site.Args[0].Exact()
	}
	return value
}

// isRustPlumbing reports whether a function of the standard library is one through which it calls a closure.
func isRustPlumbing(name string) bool {
	parts := []string{rustMarker, "call_once", "spawn_unchecked", "catch_unwind", "panicking::try"}
	return !isRustUsers(name) && !strings.HasPrefix(name, "core::ptr::drop") &&
		slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
}

func isRustUsers(name string) bool {
	crate, _, qualified := strings.Cut(strings.TrimLeft(name, "<&"), "::")
	isAdapter := strings.Contains(name, " as core::ops::function::")
	return qualified && !isAdapter && !slices.Contains([]string{"std", "core", "alloc", "__rustc"}, crate)
}

// linkage lets a binary's functions be read one at a time, with no process.
type linkage struct{ *Binary }

func (l linkage) Extent(addr uint64) (start, end uint64, ok bool) { return l.FunctionExtent(addr) }
func (l linkage) Mapped(addr uint64) bool                         { return l.image.Load(addr) != nil }
func (l linkage) Symbol(uint64) (name string, read bool)          { return "", false }

func (l linkage) Slot(addr uint64) (value disasm.Value, symbol string, ok bool) {
	r, relocated := l.Relocation(addr)
	return disasm.Number(l.Pointer(addr)), r.Symbol, relocated
}
