// Package cpython reads the frames, the threads and the GIL of CPython from outside its process.
package cpython

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sync"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/internal/interpreter"
)

// python is CPython as one process has loaded it.
type python struct {
	layout
	// runtime is the address of _PyRuntime, from which all else is reached.
	runtime uint64
	// module is the file that holds the interpreter.
	module span
	// evaluator returns the parts of _PyEval_EvalFrameDefault.
	evaluator func() []span
}

// span is a range of addresses.
type span struct{ start, size uint64 }

func (s span) contains(addr uint64) bool { return addr-s.start < s.size }

var fileName = regexp.MustCompile(`/(lib)?python[0-9.]*[dmt]*(\.so[0-9.]*)?$|/lib-dynload/|/libffi\.so[0-9.]*$`)

// Is reports a file that is part of CPython and nothing else, unlike a program that it has been linked into.
// Its standard extensions count, and so does libffi, through which ctypes calls.
func Is(path string) bool { return fileName.MatchString(path) }

// Find returns the CPython in a binary that is loaded at bias, or nil if there is none.
// The error says why one that is there cannot be read.
func Find(b *symbolize.Binary, bias uint64) (interpreter.Interpreter, error) {
	lookup := b.Exported
	if _, ok := lookup("Py_Finalize"); !ok && b.Soname() == "" && b.Interp() != "" {
		lookup = b.Lookup // A program need not export what is linked into it.
	}
	if _, ok := lookup("Py_Finalize"); !ok {
		return nil, nil
	}
	runtime, ok := lookup("_PyRuntime")
	if !ok {
		return nil, errTooOld
	}
	if b.Arch() == nil || b.Arch().WordSize != wordSize {
		return nil, errors.New("it is a 32-bit build")
	}
	l, err := layoutOf(minorVersion(b, lookup), b.Bytes(runtime.Addr, maxPublished))
	if err != nil {
		return nil, err
	}
	lo, hi := b.Extent()
	p := &python{layout: l, runtime: bias + runtime.Addr, module: span{bias + lo, hi - lo}}
	p.evaluator = sync.OnceValue(func() (parts []span) {
		for _, name := range []string{"_PyEval_EvalFrameDefault", "_PyEval_EvalFrameDefault.cold"} {
			if s, ok := b.Lookup(name); ok {
				parts = append(parts, span{bias + s.Addr, s.Size})
			}
		}
		return parts
	})
	return p, nil
}

var errTooOld = fmt.Errorf("it is older than 3.%d", oldest)

// minorVersion returns the N of Python 3.N, or 0. Before 3.11 only the functions that a version added tell it.
func minorVersion(b *symbolize.Binary, lookup func(string) (symbolize.Symbol, bool)) int {
	if version, ok := lookup("Py_Version"); ok {
		if data := b.Bytes(version.Addr, 4); len(data) == 4 {
			return int(binary.LittleEndian.Uint32(data) >> 16 & 0xff)
		}
	}
	if _, ok := lookup("Py_NewRef"); ok {
		return 10
	}
	if _, ok := lookup("PyFrame_GetCode"); ok {
		return 9
	}
	return 0
}

// Look implements interpreter.Interpreter.
func (p *python) Look(memory io.ReaderAt) interpreter.View {
	return &view{python: p, reader: newReader(memory), places: map[place]source{}, stacks: map[uint64]*stack{}}
}
