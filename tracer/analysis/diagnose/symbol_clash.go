package diagnose

import "github.com/ortrace/ortrace/tracer/trace"

// clash is a call that the loader bound to another module's function.
type clash struct{ *trace.Binding }

// symbolClash: the loader binds every use of a name to the first module that exports it.
// A module with a different definition of its own then runs the other's code on its own data.
func symbolClash(p *process) []*draft {
	if p.victim == nil {
		return nil
	}
	var drafts []*draft
	for _, b := range evidenceOf[*trace.Binding](p, p.victim.Thread) {
		if isPlumbing(trace.Frame{Function: b.Symbol}) || allocator(b.Symbol) {
			continue
		}
		// One inline function comes out differently under two sets of flags, and healthy programs are full of those.
		strength := upstream
		if own, bound := source(b.Own), source(b.Bound); own.File != "" && own.File == bound.File && own.Line == bound.Line {
			strength = possible
		}
		d := newDraft(clash{b}, stableName(b.Symbol), stableModule(moduleOf(b.Own)))
		drafts = append(drafts, p.blame(d.cite(b), strength))
	}
	return drafts
}

// allocator reports the functions that programs replace on purpose.
var allocator = oneOf(
	"malloc", "calloc", "realloc", "free", "operator new", "operator new[]", "operator delete", "operator delete[]",
)
