package inspect

import (
	"fmt"
	"io"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/tracer/internal/backend"
)

const (
	maxPath       = 4096
	maxNamespaces = 16
	maxLibraries  = 1 << 16
)

// Listing is what an earlier reading of the loader's list found. A program may load hundreds of libraries
// one by one, and reading the whole list each time would take far longer than loading them.
type Listing struct {
	Libraries []backend.Library
	// Shrunk reports that the loader has removed entries since. Otherwise it has only added some at the end.
	Shrunk bool
	// Closed is the entry that was last given to dlclose, and Global the address of glibc's _rtld_global. Either may be 0.
	Closed, Global uint64
}

// Loader reads the loader's list from its r_debug. Other namespaces are linked to it since glibc 2.35.
func Loader(mem io.ReaderAt, a *arch.Arch, rDebug uint64, earlier Listing) (*backend.Loader, error) {
	m := memory{mem, uint64(a.WordSize)}
	loader := &backend.Loader{}
	for namespace := range maxNamespaces {
		// The words are r_version, r_map, r_brk and r_state. Version 2 has r_next after r_ldbase.
		debug := m.words(rDebug, 4)
		if debug == nil {
			return nil, fmt.Errorf("the loader's r_debug at %#x cannot be read", rDebug)
		}
		if state := int(int32(debug[3])); state != 0 {
			return &backend.Loader{State: state}, nil
		}
		var next uint64
		if int32(debug[0]) >= 2 {
			next = m.wordAt(rDebug + 5*m.word)
		}
		first, known := debug[1], earlier.Libraries
		onlyNamespace := namespace == 0 && next == 0
		if onlyNamespace && earlier.Shrunk {
			if loader.Libraries = m.withoutClosed(first, earlier); loader.Libraries != nil {
				break
			}
		}
		if last := len(known) - 1; last >= 0 && onlyNamespace && !earlier.Shrunk {
			loader.Libraries, first, known = slices.Clone(known[:last]), known[last].LinkMap, known[last:]
		}
		var err error
		if loader.Libraries, err = m.appendLibraries(loader.Libraries, first, known); err != nil {
			return nil, err
		}
		rDebug = next
		if rDebug == 0 {
			break
		}
	}
	return loader, nil
}

// withoutClosed returns the list after the usual dlclose, which removes its own entry and the dependencies
// that follow that. It returns nil after any other.
func (m memory) withoutClosed(first uint64, earlier Listing) []backend.Library {
	// _rtld_global starts with the first namespace's list and its length.
	known, length := earlier.Libraries, m.intAt(earlier.Global+m.word)
	from := slices.IndexFunc(known, func(l backend.Library) bool { return l.LinkMap == earlier.Closed })
	to := from + len(known) - length
	if m.wordAt(earlier.Global) != first || from < 1 || to <= from || to > len(known) {
		return nil
	}
	var next uint64
	if to < len(known) {
		next = known[to].LinkMap
	}
	if before := m.words(known[from-1].LinkMap, 4); before == nil || before[3] != next {
		return nil
	}
	return slices.Concat(known[:from], known[to:])
}

// appendLibraries follows a list from node. It takes the paths from those known entries that are still there.
func (m memory) appendLibraries(list []backend.Library, node uint64, known []backend.Library) ([]backend.Library, error) {
	for node != 0 {
		// A link_map starts with l_addr, l_name, l_ld and l_next.
		entry := m.words(node, 4)
		if entry == nil || len(list) == maxLibraries {
			return nil, fmt.Errorf("the loader's list is damaged at %#x", node)
		}
		library := backend.Library{LinkMap: node, Bias: entry[0], Dynamic: entry[2]}
		same := func(old backend.Library) bool { return old.LinkMap == node && old.Dynamic == library.Dynamic }
		if i := slices.IndexFunc(known, same); i >= 0 {
			library.Path, known = known[i].Path, known[i+1:]
		} else {
			library.Path = m.text(entry[1], maxPath)
		}
		list, node = append(list, library), entry[3]
	}
	return list, nil
}

// RDebug returns the address of the loader's r_debug, or 0.
func (p *Process) RDebug() uint64 {
	if pointer := p.symbol("_dl_debug_addr"); pointer != 0 {
		// Until musl has relocated itself, the pointer is only in its relocation.
		image, s, _ := p.lookup("_dl_debug_addr")
		if r, ok := image.Binary.Relocation(s.Addr); ok {
			return image.Bias + uint64(r.Addend)
		}
		return p.wordAt(pointer)
	}
	return p.symbol("_r_debug", "_r_debug_extended")
}

// LoaderLock reports whether a futex is one of glibc's loader locks, which are all in _rtld_global.
// musl's are not told: it holds none while it runs a library's code.
func (p *Process) LoaderLock(addr uint64) bool {
	for _, name := range []string{"_rtld_global", "_dl_load_lock", "_dl_load_write_lock", "_dl_load_tls_lock"} {
		if image, s, ok := p.lookup(name); ok && addr-(image.Bias+s.Addr) < s.Size {
			// The lock of the list of stacks is in there too. The loader's own are recursive mutexes.
			return p.intAt(addr+p.kindOffset())&mutexType == mutexRecursive
		}
	}
	return false
}
