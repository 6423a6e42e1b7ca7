package trace

// DestructorKind is one of the ways in which libc calls back during teardown.
type DestructorKind uint8

// The kinds of destructor.
const (
	// KeyDestructor belongs to a pthread key.
	KeyDestructor DestructorKind = iota
	// TLSDestructor destroys a thread_local object.
	TLSDestructor
	// ExitHandler is registered with atexit or one of its kin, as the destructors of static objects are.
	ExitHandler
	// ELFDestructor is an entry of a module's .fini_array, or its DT_FINI.
	ELFDestructor
)

// KeyCreate is a call to pthread_key_create. It failed if Errno is set.
type KeyCreate struct {
	At
	Key int
	// Holder is where the key was stored.
	Holder Pointer
	// Destructor is nil for a key without one.
	Destructor *Location
	Errno      int
	Stack      *Stack
	// Recovered marks a key that was already there when ortrace joined.
	Recovered bool
}

// KeyDelete is a call to pthread_key_delete.
type KeyDelete struct {
	At
	Key int
	// Value is the calling thread's value for the key, where it could be read.
	Value uint64
	Stack *Stack
}

// Register adds a [TLSDestructor] to the thread, or an [ExitHandler] to the process.
type Register struct {
	At
	Kind     DestructorKind
	Function *Location
	// Object is the function's argument, and zero for a plain atexit.
	Object Pointer
	// Owner is the module of the DSO handle, if one was given.
	Owner *Module
	Stack *Stack
	// Recovered marks a registration made before ortrace joined.
	Recovered bool
}

// Call starts a destructor. Calls nest: the loader runs the ELF destructors from
// an exit handler, and they run the exit handlers of their module. The call
// belongs to the latest unused [Register] with the same kind, function and object.
type Call struct {
	At
	Kind     DestructorKind
	Function *Location
	// Object is the argument: the object, or the key's value.
	Object Pointer
	// Held is the first two words of the object as the call began: what a smart pointer or a container owned.
	// A word that is no pointer is 0.
	Held [2]uint64
	// Key and Round, which counts from 1, are set for a [KeyDestructor]. Key is -1 if unknown.
	Key, Round int
}

// Return ends the thread's innermost [Call]. A call that never returns has none.
type Return struct {
	At
	// Left is the key's value after its destructor ran in libc's last round. If it is set, it leaks.
	Left uint64
}

// Throw is a C++ exception or a Rust panic raised during teardown.
type Throw struct {
	At
	// Type is the exception's type, or "Rust panic".
	Type  string
	Stack *Stack
}
