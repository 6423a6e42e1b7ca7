package cpython

import (
	"bytes"
	_ "embed" // For the layouts.
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
)

const (
	wordSize = 8
	oldest   = 9
	// maxPublished is more than _Py_DebugOffsets takes.
	maxPublished = 2048
)

// layoutsJSON is what testdata/layouts.sh prints for the headers of each version.
//
//go:embed layouts.json
var layoutsJSON []byte

// layout holds the offsets of the members that are read. testdata/layout.c gives each one's C name.
type layout struct {
	Minor int

	RuntimeFinalizing, RuntimeInterpreters, RuntimeGIL  uint64
	InterpreterNext, InterpreterThreads, InterpreterGIL uint64
	GILHolder, GILLocked, GILSize                       uint64
	ThreadNext, ThreadID, ThreadFrame, ThreadCFrame     uint64
	ThreadSize, CFramePrevious, CFrameCurrent           uint64

	FramePrevious, FrameCode, FrameInstruction, FrameLocals, FrameOwner, FrameIsEntry uint64
	// OwnerNative is the owner of a frame that lives on the C stack.
	OwnerNative uint64

	CodeFile, CodeName, CodeFirstLine, CodeLines, CodeInstructions uint64
	// These are opcodes. ForIter has every specialised form of FOR_ITER.
	ExtendedArg int
	ForIter     []int

	ObjectType, ObjectSize, BytesData, IntegerDigits           uint64
	StringLength, StringState, StringASCII, StringCompact      uint64
	TypeName, TypeSize, TypeFlags, TypeDictOffset, TypeKeys    uint64
	DictKeys, DictValues, FunctionCode, MethodFunction         uint64
	KeysIndexBytes, KeysKind, KeysEntries, KeysIndices, Values uint64
}

var layouts = sync.OnceValue(func() (all []layout) {
	if err := json.Unmarshal(layoutsJSON, &all); err != nil {
		panic(err)
	}
	return all
})

// layoutOf returns the layout of a version, given the start of its _PyRuntime as the file has it.
func layoutOf(minor int, runtime []byte) (layout, error) {
	switch {
	case minor < oldest:
		return layout{}, errTooOld
	case minor-oldest >= len(layouts()):
		return layout{}, fmt.Errorf("this ortrace does not know version 3.%d", minor)
	}
	l := layouts()[minor-oldest]
	if minor < 13 {
		return l, nil
	}
	return l, l.adopt(runtime)
}

// adopt reads _Py_DebugOffsets, with which _PyRuntime starts from 3.13 on. For the members that it lists,
// layouts.json holds only their places in that list, as patch releases are free to move the members themselves.
func (l *layout) adopt(published []byte) error {
	const versionAt, freeThreadedAt, finalRelease = 8, 16, 0xf0
	if len(published) < maxPublished || !bytes.HasPrefix(published, []byte("xdebugpy")) {
		return errors.New("it does not publish its layout")
	}
	word := func(at uint64) uint64 { return binary.LittleEndian.Uint64(published[at:]) }
	if word(versionAt)&finalRelease != finalRelease {
		return errors.New("it is a pre-release")
	}
	if word(freeThreadedAt) != 0 {
		return errors.New("it is a free-threaded build")
	}
	for _, member := range []*uint64{
		&l.RuntimeFinalizing, &l.RuntimeInterpreters, &l.InterpreterNext, &l.InterpreterThreads, &l.InterpreterGIL,
		&l.ThreadNext, &l.ThreadID, &l.ThreadFrame,
		&l.FramePrevious, &l.FrameCode, &l.FrameInstruction, &l.FrameLocals, &l.FrameOwner,
		&l.CodeFile, &l.CodeName, &l.CodeFirstLine, &l.CodeLines, &l.CodeInstructions,
	} {
		*member = word(*member)
	}
	return nil
}
