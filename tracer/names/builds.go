package names

import (
	"cmp"
	"io"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Build is a binary for which a trace lacks names or lines.
type Build struct {
	// Module is the first mapping of the binary.
	Module *trace.Module
	// Shown reports that a reader will miss them: the binary is not the system's, and did more than run ELF destructors.
	Shown bool
	// File is where they were found, or empty.
	File string
	// Refused are then the files that are named after the binary, but are of another build.
	Refused []symbolize.DebugFile

	binary *symbolize.Binary
}

// Sources says where to look for debug files, besides this machine's own.
type Sources struct {
	Dirs       []string
	Debuginfod []string
	// Progress, if set, receives a line for each download, from any goroutine.
	Progress func(string)
}

// Namer names the addresses of one trace.
type Namer struct {
	// Builds is in the order of the trace.
	Builds []*Build

	cache *symbolize.Cache
	byID  map[string]*Build
}

// Find reads a trace and looks for the debug files that it needs. The Namer has to be closed.
func Find(in io.Reader, sources Sources) (*Namer, error) {
	var files []symbolize.DebugFile
	for _, dir := range sources.Dirs {
		found, err := symbolize.DebugFiles(dir)
		if err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	n := &Namer{byID: map[string]*Build{}}
	if _, err := each(in, n.survey); err != nil {
		return nil, err
	}
	n.cache = symbolize.NewCache(symbolize.Options{Debuginfod: sources.Debuginfod, Progress: sources.Progress})
	var downloads sync.WaitGroup
	for _, b := range n.Builds {
		downloads.Go(func() { b.open(n.cache, files) })
	}
	downloads.Wait()
	return n, nil
}

// Close releases the debug files.
func (n *Namer) Close() { n.cache.Close() }

// survey notes the builds in which an event has addresses that lack something.
func (n *Namer) survey(event trace.Event) error {
	call, _ := event.(*trace.Call)
	routine := call != nil && call.Kind == trace.ELFDestructor
	for address := range addresses(event) {
		m := lacking(address)
		if m == nil {
			continue
		}
		b := n.byID[identity(m)]
		if b == nil {
			b = &Build{Module: m}
			n.byID[identity(m)] = b
			n.Builds = append(n.Builds, b)
		}
		b.Shown = b.Shown || !routine && !m.System
	}
	return nil
}

func identity(m *trace.Module) string { return cmp.Or(m.BuildID, m.Path) }

// addresses yields each *trace.Location and *trace.Variable of an event, with those in its stacks.
func addresses(event trace.Event) iter.Seq[any] {
	return func(yield func(any) bool) {
		for reference := range trace.References(event) {
			stack, isStack := reference.(*trace.Stack)
			if !isStack && !yield(reference) {
				return
			}
			for i := 0; isStack && i < len(stack.Locations); i++ {
				if !yield(stack.Locations[i]) {
					return
				}
			}
		}
	}
}

// lacking returns the module of a location or a variable about which a debug file could say more, or nil.
func lacking(address any) *trace.Module {
	switch a := address.(type) {
	case *trace.Location:
		named := len(a.Frames) > 0
		if a.Module == nil || a.Interpreted {
			return nil
		}
		if !named || !a.Module.System && a.Frames[0].File == "" {
			return a.Module
		}
	case *trace.Variable:
		if a.Module != nil && (a.Name == "" || !a.Module.System && a.File == "") {
			return a.Module
		}
	}
	return nil
}

// open takes a file only by its build id, so a binary without one stays as it is.
func (b *Build) open(cache *symbolize.Cache, files []symbolize.DebugFile) {
	id, name := b.Module.BuildID, b.Module.Name()
	if id == "" {
		return
	}
	var paths []string
	for _, file := range files {
		if file.BuildID == id && file.DWARF {
			paths = slices.Insert(paths, 0, file.Path)
		} else if file.BuildID == id {
			paths = append(paths, file.Path)
		}
	}
	b.binary = cache.OpenBuild(id, name, paths, b.Shown)
	if b.binary != nil {
		b.File = b.binary.Path()
		return
	}
	for _, file := range files {
		base := filepath.Base(file.Path)
		stem := strings.TrimSuffix(strings.TrimSuffix(base, ".debug"), ".dbg")
		if stem == name || filepath.Base(filepath.Dir(file.Path))+stem == id {
			b.Refused = append(b.Refused, file)
		}
	}
}
