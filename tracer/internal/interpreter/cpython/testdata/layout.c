// Prints the layout of the CPython whose headers it is compiled with, as one entry of layouts.json.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <opcode.h>
#include <stddef.h>
#include <stdio.h>

#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#define V PY_MINOR_VERSION
#if V >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#endif
#if V >= 14
#include <internal/pycore_interpframe.h>
#endif

#define VALUE(name, value) printf(",\n\t\t\"%s\": %ld", #name, (long)(value))
#define FIELD(name, type, member) VALUE(name, offsetof(type, member))
// From 3.13 the interpreter publishes the offsets that its patch releases may move. This says where.
#if V >= 13
#define MOVING(name, type, member, published) VALUE(name, offsetof(_Py_DebugOffsets, published))
#else
#define MOVING(name, type, member, published) FIELD(name, type, member)
#endif

int main(void) {
    printf("\t{\n\t\t\"Minor\": %d", V);
    MOVING(RuntimeFinalizing, _PyRuntimeState, _finalizing, runtime_state.finalizing);
    MOVING(RuntimeInterpreters, _PyRuntimeState, interpreters.head, runtime_state.interpreters_head);
    MOVING(InterpreterNext, PyInterpreterState, next, interpreter_state.next);
    MOVING(ThreadNext, PyThreadState, next, thread_state.next);
    MOVING(ThreadID, PyThreadState, thread_id, thread_state.thread_id);
#if V >= 12
    MOVING(InterpreterGIL, PyInterpreterState, ceval.gil, interpreter_state.ceval_gil);
#else
    FIELD(RuntimeGIL, _PyRuntimeState, ceval.gil);
#endif
    FIELD(GILHolder, struct _gil_runtime_state, last_holder);
    FIELD(GILLocked, struct _gil_runtime_state, locked);
    VALUE(GILSize, sizeof(struct _gil_runtime_state));

#if V >= 11
    MOVING(InterpreterThreads, PyInterpreterState, threads.head, interpreter_state.threads_head);
    MOVING(ThreadFrame, PyThreadState, cframe, thread_state.current_frame);
    MOVING(FramePrevious, _PyInterpreterFrame, previous, interpreter_frame.previous);
    MOVING(FrameCode, _PyInterpreterFrame, f_code, interpreter_frame.executable);
    MOVING(FrameInstruction, _PyInterpreterFrame, prev_instr, interpreter_frame.instr_ptr);
    MOVING(FrameLocals, _PyInterpreterFrame, localsplus, interpreter_frame.localsplus);
    MOVING(FrameOwner, _PyInterpreterFrame, owner, interpreter_frame.owner);
    MOVING(CodeInstructions, PyCodeObject, co_code_adaptive, code_object.co_code_adaptive);
    FIELD(KeysIndexBytes, PyDictKeysObject, dk_log2_index_bytes);
    FIELD(KeysKind, PyDictKeysObject, dk_kind);
    FIELD(KeysEntries, PyDictKeysObject, dk_nentries);
    FIELD(KeysIndices, PyDictKeysObject, dk_indices);
    FIELD(Values, PyDictValues, values);
#else
    FIELD(InterpreterThreads, PyInterpreterState, tstate_head);
    FIELD(ThreadFrame, PyThreadState, frame);
    FIELD(FramePrevious, PyFrameObject, f_back);
    FIELD(FrameCode, PyFrameObject, f_code);
    FIELD(FrameInstruction, PyFrameObject, f_lasti);
    FIELD(FrameLocals, PyFrameObject, f_localsplus);
#endif
#if V == 10 || V == 11
    FIELD(ThreadCFrame, PyThreadState, cframe);
    VALUE(ThreadSize, sizeof(PyThreadState));
#endif
#if V == 10
    FIELD(CFramePrevious, CFrame, previous);
#elif V == 11
    FIELD(CFramePrevious, _PyCFrame, previous);
    FIELD(FrameIsEntry, _PyInterpreterFrame, is_entry);
#endif
#if V == 11 || V == 12
    FIELD(CFrameCurrent, _PyCFrame, current_frame);
#endif
#if V >= 14
    VALUE(OwnerNative, FRAME_OWNED_BY_INTERPRETER);
#elif V >= 12
    VALUE(OwnerNative, FRAME_OWNED_BY_CSTACK);
#endif

    MOVING(CodeFile, PyCodeObject, co_filename, code_object.filename);
    MOVING(CodeName, PyCodeObject, co_name, code_object.name);
    MOVING(CodeFirstLine, PyCodeObject, co_firstlineno, code_object.firstlineno);
#if V >= 10
    MOVING(CodeLines, PyCodeObject, co_linetable, code_object.linetable);
#else
    FIELD(CodeLines, PyCodeObject, co_lnotab);
#endif
    FIELD(ObjectType, PyObject, ob_type);
    FIELD(ObjectSize, PyVarObject, ob_size);
    FIELD(BytesData, PyBytesObject, ob_sval);
    FIELD(StringLength, PyASCIIObject, length);
    FIELD(StringState, PyASCIIObject, state);
    VALUE(StringASCII, sizeof(PyASCIIObject));
    VALUE(StringCompact, sizeof(PyCompactUnicodeObject));
    FIELD(TypeName, PyTypeObject, tp_name);
    FIELD(TypeSize, PyTypeObject, tp_basicsize);
    FIELD(TypeFlags, PyTypeObject, tp_flags);
    FIELD(TypeDictOffset, PyTypeObject, tp_dictoffset);
    FIELD(TypeKeys, PyHeapTypeObject, ht_cached_keys);
    FIELD(DictKeys, PyDictObject, ma_keys);
    FIELD(DictValues, PyDictObject, ma_values);
    FIELD(FunctionCode, PyFunctionObject, func_code);
    FIELD(MethodFunction, PyMethodObject, im_func);
#if V >= 12
    FIELD(IntegerDigits, PyLongObject, long_value.ob_digit);
#else
    FIELD(IntegerDigits, PyLongObject, ob_digit);
#endif
#if V <= 10
    FIELD(CodeInstructions, PyCodeObject, co_code);
#endif
    VALUE(ExtendedArg, EXTENDED_ARG);
    printf(",\n\t\t\"ForIter\": [%d", FOR_ITER);
#if V >= 12
    printf(", %d, %d, %d, %d, %d", FOR_ITER_GEN, FOR_ITER_LIST, FOR_ITER_RANGE, FOR_ITER_TUPLE, INSTRUMENTED_FOR_ITER);
#endif
#ifdef FOR_ITER_VIRTUAL
    printf(", %d", FOR_ITER_VIRTUAL);
#endif
    printf("]\n\t}");
}
