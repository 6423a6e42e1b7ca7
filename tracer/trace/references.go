package trace

import (
	"iter"
	"reflect"
	"unsafe"
)

// References yields each *Module, *Location, *Stack and *Variable that an event
// points to itself. It leaves out nil pointers, and what those four point to in turn.
func References(event Event) iter.Seq[any] {
	return func(yield func(any) bool) {
		s, value := loadSchema(), reflect.ValueOf(event)
		if number, ok := s.numbers[value.Type()]; ok && !value.IsNil() {
			references(s.records[number].fields, value.UnsafePointer(), yield)
		}
	}
}

func references(fields []field, base unsafe.Pointer, yield func(any) bool) (more bool) {
	more = true
	for i := 0; more && i < len(fields); i++ {
		f := &fields[i]
		p := unsafe.Add(base, f.offset)
		switch f.encoding {
		case asReference:
			if target := *(*unsafe.Pointer)(p); target != nil {
				more = yield(reflect.NewAt(sharedTypes[f.table], target).Interface())
			}
		case asStruct:
			more = references(f.fields, p, yield)
		case asList:
			list := reflect.NewAt(f.typ, p).Elem()
			for j := 0; more && j < list.Len(); j++ {
				more = references(f.fields, list.Index(j).Addr().UnsafePointer(), yield)
			}
		}
	}
	return more
}
