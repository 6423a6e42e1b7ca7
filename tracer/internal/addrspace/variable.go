package addrspace

import (
	"github.com/ortrace/ortrace/tracer/names"
	"github.com/ortrace/ortrace/tracer/trace"
)

// slot is a data address in a file, or an offset in its TLS block.
type slot struct {
	addr uint64
	tls  bool
}

// Pointer returns addr with the global variable that contains it, if it is in a loaded image.
func (s *Space) Pointer(addr uint64) trace.Pointer {
	im := s.Loaded(addr)
	if im == nil {
		return trace.Pointer{Addr: addr}
	}
	return trace.Pointer{Addr: addr, Variable: s.variable(im, slot{addr: addr - im.Module.Bias})}
}

// ThreadPointer is Pointer for an address that may also be in the static TLS of the thread whose pointer is tp.
func (s *Space) ThreadPointer(addr, tp uint64) trace.Pointer {
	if addr != 0 && tp != 0 && (addr < tp) == s.Arch.TLSBelow {
		for _, im := range s.loaded {
			if im.StaticTLS == 0 {
				continue
			}
			if p, ok := s.TLSPointer(im, tp+uint64(im.StaticTLS), addr); ok {
				return p
			}
		}
	}
	return s.Pointer(addr)
}

// TLSPointer returns addr with its variable, if it is in the image's TLS block that starts at base.
func (s *Space) TLSPointer(im *Image, base, addr uint64) (trace.Pointer, bool) {
	if im.Binary == nil {
		return trace.Pointer{}, false
	}
	if size, _ := im.Binary.TLS(); addr-base >= size {
		return trace.Pointer{}, false
	}
	return trace.Pointer{Addr: addr, Variable: s.variable(im, slot{addr - base, true})}, true
}

func (s *Space) variable(im *Image, at slot) *trace.Variable {
	if v := im.variables[at]; v != nil {
		return v
	}
	bias := im.Module.Bias
	if at.tls {
		bias = 0
	}
	v := &trace.Variable{Module: im.Module, Addr: at.addr + bias, TLS: at.tls}
	intern(im.variables, at, v)
	if im.Binary == nil {
		return v
	}
	binary := im.names(true)
	s.later(func() { names.Data(binary, v) })
	return v
}
