package debuginfo

import (
	"debug/dwarf"
	"fmt"
	"slices"
	"strings"
)

// Member returns the way to an offset within the variable that starts at addr, such as ".queue.ready" or "[2].lock".
// It is empty for a variable that is no struct or array. A nil Info has none.
func (d *Info) Member(addr, offset uint64) string {
	if d == nil {
		return ""
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return descend(d.variable(location{addr: addr}).typ(), offset).path
}

// PointedMember names the member that starts at an offset in a struct to which the function at pc has a pointer, such
// as "Pool::ready". Which pointer the code used is not worked out. So only members whose type has one of the given
// words in its name count, and if the function knows several such, there is no answer. A nil Info has none.
func (d *Info) PointedMember(pc, offset uint64, words []string) string {
	if d == nil {
		return ""
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	var names []string
	for _, target := range d.pointedTypes(pc) {
		m := descend(target, offset)
		typeName := strings.ToLower(m.typeName)
		fits := slices.ContainsFunc(words, func(word string) bool { return strings.Contains(typeName, word) })
		if fits && m.offset == 0 && m.path != "" && target.qualifiedName() != "" {
			names = append(names, target.qualifiedName()+"::"+strings.TrimPrefix(m.path, "."))
		}
	}
	names = slices.Compact(names)
	if len(names) != 1 {
		return ""
	}
	return names[0]
}

// pointedTypes returns what the parameters and locals of the function at pc, and of those inlined there, point to.
func (d *Info) pointedTypes(pc uint64) []*entry {
	offset, ok := d.declared().find(pc)
	if !ok {
		offset, ok = d.derived().find(pc)
	}
	if !ok || d.unit(offset) == nil {
		return nil
	}
	var types []*entry
	for _, function := range d.unit(offset).callsAt(pc) {
		function.walk(func(a *abbreviation, offset uint64, _ int) {
			if a.tag != dwarf.TagFormalParameter && a.tag != dwarf.TagVariable {
				return
			}
			t := function.unit.entryAt(offset).typ().unqualified()
			if t != nil && (t.tag == dwarf.TagPointerType || t.tag == dwarf.TagReferenceType) {
				types = append(types, t.typ().unqualified())
			}
		})
	}
	return types
}

// member is the innermost part of a type that a programmer would name.
type member struct {
	path, typeName string
	// offset is what is left of the offset that was asked for.
	offset uint64
}

// descend follows an offset into a type. It does not enter the types of libc or a language's library.
func descend(t *entry, offset uint64) member {
	m := member{offset: offset}
	for n := 0; t != nil && n < 4*maxReferences; n++ {
		m.typeName = t.qualifiedName()
		if opaque(m.typeName) {
			break
		}
		switch t.tag {
		case dwarf.TagTypedef, dwarf.TagConstType, dwarf.TagVolatileType:
			t = t.typ()
		case dwarf.TagArrayType:
			size := t.typ().size()
			if size == 0 || strings.Count(t.dimensions(), "[") != 1 {
				return m
			}
			m.path += fmt.Sprintf("[%d]", m.offset/size)
			m.offset %= size
			t = t.typ()
		case dwarf.TagStructType, dwarf.TagClassType:
			field := t.fieldAt(m.offset)
			if name := field.text(attrName); name != "" {
				m.path += "." + name
			}
			if field != nil {
				m.offset -= field.attrs[attrMemberOffset].number
			}
			t = field.typ()
		default:
			return m
		}
	}
	return m
}

func opaque(typeName string) bool {
	prefixes := []string{"pthread_", "sem_t", "mtx_t", "cnd_t", "std::", "core::", "boost::"}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(typeName, prefix) })
}

// fieldAt returns the member or base class of a struct that starts last at or before an offset, or nil.
func (e *entry) fieldAt(offset uint64) (found *entry) {
	e.walk(func(a *abbreviation, at uint64, depth int) {
		if depth > 0 || a.tag != dwarf.TagMember && a.tag != dwarf.TagInheritance {
			return
		}
		field := e.unit.entryAt(at)
		if field == nil || !field.attrs[attrMemberOffset].isConstant() {
			return
		}
		start := field.attrs[attrMemberOffset].number
		if start <= offset && (found == nil || start >= found.attrs[attrMemberOffset].number) {
			found = field
		}
	})
	return found
}

// typ returns the type that e refers to, or nil.
func (e *entry) typ() *entry {
	from := e.inherited(attrType)
	if from == nil {
		return nil
	}
	return from.unit.follow(from.attrs[attrType])
}

// unqualified returns a type without const and volatile.
func (e *entry) unqualified() *entry {
	for n := 0; e != nil && n < maxReferences && (e.tag == dwarf.TagConstType || e.tag == dwarf.TagVolatileType); n++ {
		e = e.typ()
	}
	return e
}

// size returns the size of a type that is no array, or 0.
func (e *entry) size() uint64 {
	for n := 0; e != nil && e.tag != dwarf.TagArrayType && n < maxReferences; n++ {
		if size := e.attrs[attrByteSize]; size.isConstant() {
			return size.number
		}
		if e.tag == dwarf.TagPointerType {
			return uint64(e.unit.addrSize)
		}
		e = e.typ()
	}
	return 0
}
