package evidence

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/tracer/internal/addrspace"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// Reading forwards from a destructor misses what it calls through pointers, and a cleanup that the
// program calls by hand leaves no event at all. So the search here goes backwards: from a variable
// that the crash came from to the functions that free it, and on to how those are called.

const (
	// searchBudget is the bytes of code that the searches of one capture may go through.
	searchBudget = 64 << 20
	maxReferrers = 64
	// maxCallers is how many direct calls may lie between a pointer and the function that frees.
	maxCallers = 3
)

// search finds the code that refers to an address.
type search struct {
	*collector
	scanned uint64
}

// releases emits the functions, other than those that the victim is in, that free a variable
// behind its failing operand.
func (c *collector) releases(t *Thread, path []*scope, u *uses) {
	const maxVariables = 4
	history := c.history(t)
	if len(history) == 0 && len(t.Running) == 0 {
		return
	}
	s, searched := &search{collector: c}, 0
	for _, use := range u.list {
		v := use.Data.Variable
		staticOperand := use.Route == trace.RouteOperand && v != nil && !v.TLS
		if !staticOperand || c.constant(use.Data) || searched >= maxVariables {
			continue
		}
		searched++
		home := c.Space.Loaded(use.Data.Addr)
		for _, entry := range s.referrers(home, use.Data.Addr) {
			done := c.reader.Function(entry, destructorBudget).Does(use.Data.Addr)
			if done&disasm.Free == 0 || slices.ContainsFunc(path, func(s *scope) bool { return s.site.Entry == entry }) ||
				slices.ContainsFunc(history, func(call *trace.Call) bool { return call.Function != nil && call.Function.Addr == entry }) {
				continue
			}
			release := &trace.Release{At: t.Event.At, Data: use.Data, Function: c.Space.Function(entry), Access: access(done)}
			if word, ok := c.word(use.Data.Addr); ok && word == 0 {
				release.Null = true
			}
			if s.pointedTo(home, entry, 0) {
				release.Handler = c.dispatcher(history, home)
			}
			c.emit(release)
		}
	}
	if len(t.Running) > 0 && c.Capture.Signal == int(unix.SIGABRT) {
		s.calledByHand(t, t.Running[len(t.Running)-1], path)
	}
}

// calledByHand emits a function that calls the victim's destructor itself, on the same object.
func (s *search) calledByHand(t *Thread, running *trace.Call, path []*scope) {
	if running.Function == nil || !s.own(running.Function.Addr) || running.Kind == trace.KeyDestructor {
		return
	}
	destructor, object := running.Function.Addr, running.Object.Addr
	for _, im := range s.Space.Images() {
		for _, entry := range s.referrers(im, destructor) {
			fn := s.reader.Function(entry, destructorBudget)
			if fn.CallsDirectly(destructor) && (object == 0 || fn.Does(object)&disasm.Free != 0) &&
				!slices.ContainsFunc(path, func(s *scope) bool { return s.site.Entry == entry }) {
				s.emit(&trace.Release{At: t.Event.At, Data: running.Object, Function: s.Space.Function(entry), Access: trace.AccessFree, Calls: true})
				return
			}
		}
	}
}

// referrers returns the functions of a module that seem to refer to an address, directly or
// through the GOT and the PLT.
func (s *search) referrers(im *addrspace.Image, addr uint64) []uint64 {
	if im == nil || im.Binary == nil || im.Module.System || im.Binary.IsGo() {
		return nil
	}
	section := func(name string) (uint64, []byte) {
		start, data, _ := im.Binary.Section(name)
		return im.Module.Bias + start, data
	}
	start, code := section(".text")
	if s.scanned+uint64(len(code)) > searchBudget {
		return nil
	}
	var targets []uint64
	for _, name := range []string{".got", ".got.plt"} {
		table, data := section(name)
		for i, word := range s.words(table, uint64(len(data))) {
			if word == addr {
				targets = append(targets, table+uint64(i)*s.wordSize())
			}
		}
	}
	for _, name := range []string{".plt", ".plt.got", ".plt.sec"} {
		// Every stub starts at a multiple of 8, and its jump ends within those bytes or just after.
		stubs, data := section(name)
		for _, at := range s.reader.Mentions(data, stubs, targets) {
			targets = append(targets, at&^7)
		}
	}
	if im.Contains(addr) {
		targets = append(targets, addr)
	}
	if len(targets) == 0 {
		return nil
	}
	s.scanned += uint64(len(code))
	var entries []uint64
	for _, at := range s.reader.Mentions(code, start, targets) {
		entry, _, ok := s.Extent(at)
		isNew := ok && entry != addr && !slices.Contains(entries, entry)
		if isNew && s.own(entry) && len(entries) < maxReferrers {
			entries = append(entries, entry)
		}
	}
	return entries
}

// pointedTo reports a function that runs by way of a pointer: its address is taken, or that of a
// function which calls it.
func (s *search) pointedTo(im *addrspace.Image, entry uint64, depth int) bool {
	// The addresses of main and of a start routine are taken too, but no destructor calls those.
	if s.enclosing(entry) == "main" {
		return false
	}
	for _, name := range []string{".data.rel.ro", ".data", ".rodata"} {
		const maxTables = 4 << 20
		if start, data, _ := im.Binary.Section(name); slices.Contains(s.words(im.Module.Bias+start, uint64(min(len(data), maxTables))), entry) {
			return true
		}
	}
	return slices.ContainsFunc(s.referrers(im, entry), func(referrer uint64) bool {
		fn := s.reader.Function(referrer, destructorBudget)
		if fn.CallsDirectly(entry) {
			return depth < maxCallers && s.pointedTo(im, referrer, depth+1)
		}
		return !slices.ContainsFunc(fn.Calls, func(c disasm.Call) bool { return c.Symbol == "pthread_create" || c.Symbol == "__libc_start_main" })
	})
}

// dispatcher returns the likeliest of the exit handlers that call through a pointer: the latest, and one of the
// given module before others.
func (c *collector) dispatcher(history []*trace.Call, home *addrspace.Image) (found *trace.Location) {
	for _, call := range history[:min(len(history), fewDestructors)] {
		if call.Kind != trace.ExitHandler && call.Kind != trace.ELFDestructor || call.Function == nil || !c.own(call.Function.Addr) {
			continue
		}
		// The startup files' own destructor is in every module, and calls only into libc.
		fn := c.reader.Function(call.Function.Addr, frameBudget)
		if !fn.Indirect || slices.ContainsFunc(fn.Calls, func(c disasm.Call) bool { return c.Symbol == "__cxa_finalize" }) {
			continue
		}
		if home.Contains(call.Function.Addr) {
			return call.Function
		}
		if found == nil {
			found = call.Function
		}
	}
	return found
}
