package symbolize

import (
	"bytes"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize/internal/cursor"
)

// FunctionsNamed returns the functions that a person would call by a name: a symbol, or a qualified
// name without parameters, of which the leading namespaces may be left out. It never opens a debug file.
func (b *Binary) FunctionsNamed(name string) []Symbol {
	// Only a symbol that holds the last part of the name is worth demangling.
	part := []byte(strings.TrimPrefix(name[strings.LastIndex(name, ":")+1:], "~"))
	var found []Symbol
	for _, t := range []symbolTable{b.dynamic().table(), b.symtab()} {
		if len(part) == 0 || !bytes.Contains(t.names, part) {
			continue
		}
		for i := range t.count() {
			e := t.entry(i)
			if e.kind() != Func || !e.defined() || !bytes.Contains(cursor.String(t.names, uint64(e.name)), part) {
				continue
			}
			s := t.symbol(i)
			if s.answersTo(name) && !slices.ContainsFunc(found, func(old Symbol) bool { return old.Addr == s.Addr }) {
				found = append(found, s)
			}
		}
	}
	return found
}

// answersTo leaves out a function's cold part, which is entered by a jump from the middle of it.
func (s Symbol) answersTo(name string) bool {
	readable := Demangle(s.Name)
	return !strings.Contains(s.Name, ".cold") && (s.Name == name || readable == name || strings.HasSuffix(readable, "::"+name))
}
