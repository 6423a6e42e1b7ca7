package probe

// Kind is what a probe's hit means. Each constant lists the hit's values, after
// Decode. Values of C type int may have garbage in their upper half.
type Kind uint8

// The kinds of probe. A hit of a Call kind is ignored if its first value, the destructor, is 0.
// Calls nest, and one that libc makes as a tail call, such as that of DT_FINI, has no return.
const (
	// Loader is the loader's call to debuggers: the address of r_debug. It has a
	// stack. A back end that cannot read the process later walks the list itself.
	Loader Kind = iota
	// Dlclose is the entry of dlclose: the link_map. It has a stack.
	Dlclose
	// DlcloseReturn has no values.
	DlcloseReturn

	// ThreadCreate is the entry of pthread_create: the start routine; 1 if created
	// detached; and four words that may point to the user's function when the
	// routine is a trampoline, likeliest first. It has a stack.
	ThreadCreate
	// ThreadCreateReturn is a return from pthread_create: the error. Successful returns
	// may go unseen, and a hit with an error of 0 says nothing.
	ThreadCreateReturn
	// ThreadQuit is the entry of pthread_exit: 1 if libc calls it because the start routine has returned. It has a stack.
	ThreadQuit
	// Join is the entry of pthread_join or a variant: the pthread_t; 1 if it can give up. It has a stack.
	Join
	// Detach is the entry of pthread_detach: the pthread_t.
	Detach
	// Cancel is the entry of pthread_cancel: the pthread_t. It has a stack.
	Cancel

	// KeyCreate is the entry of pthread_key_create: the key's address; the destructor. It has a stack.
	KeyCreate
	// KeyCreateReturn is its return: the error; the key.
	KeyCreateReturn
	// KeyDelete is the entry of pthread_key_delete: the key; the caller's value for it, or 0. It has a stack.
	KeyDelete
	// KeyCall is the call of a key destructor: the function; the value; the key, or NoKey. Where
	// libc goes straight from one call to the next, this also ends the earlier call, and
	// a fourth value is what a KeyReturn would have given.
	KeyCall
	// KeyReturn follows that call: the key's value now. Where that is out of reach, its fetch loads nothing.
	KeyReturn

	// TLSRegister registers a thread_local destructor: the function; the object; the DSO handle. It has a stack.
	TLSRegister
	// TLSCall is the call of one: the function; the object; the object's first two words.
	TLSCall
	// TLSReturn follows that call, maybe only once libc has freed its record of it.
	TLSReturn

	// HandlerRegister registers an exit handler: the function; the object; the DSO handle. It has a stack.
	HandlerRegister
	// HandlerCall is the call of one: the function; the object; the object's first two words.
	HandlerCall
	// HandlerReturn follows that call.
	HandlerReturn

	// FiniCall is the call of an ELF destructor: the function.
	FiniCall
	// FiniReturn follows that call.
	FiniReturn

	// Exit is the start of exit or quick_exit: the status. It has a stack.
	Exit
	// ExitNow is the entry of _exit: the status. It has a stack. A back end captures the process here.
	ExitNow

	// Throw raises an exception in a thread that tears down: the exception class. Its
	// text is the mangled name of the exception's type if the class ends in "C++\0". It has a stack.
	Throw

	// ObjectCreate is the entry of a function that creates a runtime object: its owner. It has a stack.
	ObjectCreate
	// ObjectCreateReturn is its return: the object, or 0 if it failed. It may also fire on its own, as
	// a marker does: then the owner and the caller's return address follow, and it has a stack.
	ObjectCreateReturn
	// ObjectRelease is the start of a release: the object; its owner; the caller's return address. It has a stack.
	ObjectRelease
	// ObjectReleaseReturn is the end of one. For a marker it is the object's destruction: the object.
	ObjectReleaseReturn
	// ObjectWorker fires on a thread that an object owns: the object.
	ObjectWorker
	// ThreadAttach fires on a thread that a runtime starts to know.
	ThreadAttach
	// ThreadDetach fires on a thread that a runtime forgets.
	ThreadDetach

	// Enter is the entry of a watched function: the stack pointer; the return address; the first argument.
	Enter
	// Leave is one of its exits: the stack pointer, as at the entry; 1 if it is a jump; the result; and,
	// for a function that fills a buffer, the words at the buffer's offsets 0, 12 and 16.
	Leave

	// Print is a piece of what a sanitizer prints: the number of the piece. The text of piece n starts n*PrintPiece
	// bytes in, and means nothing unless the pieces before it were that long. The first has a stack.
	Print
)

// Teardown returns what a hit adds to the thread's TeardownSlot, which stays at 0 or above.
// dlclose counts itself in and out again, as it may be called during another teardown.
func (k Kind) Teardown() int {
	switch k {
	case Exit, ThreadQuit, KeyCall, TLSCall, Dlclose:
		return 1
	case DlcloseReturn:
		return -1
	default:
		return 0
	}
}

// NoKey stands for a key that cannot be told at a call site.
const NoKey = ^uint64(0)
