package trace

import (
	"path"
	"strconv"
	"strings"
)

// spell returns the name of an enumerated value, or its number if a later release added it.
func spell[T ~uint8](value T, names ...string) string {
	if int(value) < len(names) {
		return names[value]
	}
	return "unknown-" + strconv.Itoa(int(value))
}

func (s State) String() string { return spell(s, "on-cpu", "runnable", "blocked", "stopped") }

func (k OutcomeKind) String() string {
	return spell(k, "unknown", "exit", "signal", "timeout", "detached")
}

func (k DestructorKind) String() string {
	return spell(k, "key-destructor", "tls-destructor", "exit-handler", "elf-destructor")
}

func (k GapKind) String() string {
	return spell(k, "lost", "late", "probe", "library", "detail", "states", "memory", "dropped")
}

func (r CaptureReason) String() string {
	return spell(r, "exit", "signal", "timeout", "interrupt", "request")
}

func (k WaitKind) String() string {
	return spell(k, "none", "join", "mutex", "loader-lock", "rwlock", "condition", "semaphore", "barrier", "once",
		"futex", "sleep", "syscall", "interpreter-lock")
}

func (a ObjectAction) String() string {
	return spell(a, "created", "released", "destroyed", "adopted", "thread-attached", "thread-detached")
}

// A trace holds Linux's numbers, which are not those of the system that reads it.
var (
	signalNames = strings.Fields(`HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT
		CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`)
	errnoNames = strings.Fields(`PERM NOENT SRCH INTR IO NXIO 2BIG NOEXEC BADF CHILD AGAIN NOMEM ACCES FAULT NOTBLK BUSY
		EXIST XDEV NODEV NOTDIR ISDIR INVAL NFILE MFILE NOTTY TXTBSY FBIG NOSPC SPIPE ROFS MLINK PIPE DOM RANGE DEADLK
		NAMETOOLONG NOLCK NOSYS`)
)

// SignalName returns the name of a Linux signal, such as "SIGSEGV", on any system.
func SignalName(signal int) string {
	if signal >= 1 && signal <= len(signalNames) {
		return "SIG" + signalNames[signal-1]
	}
	return "SIG" + strconv.Itoa(signal)
}

// ErrnoName returns the name of a Linux error number, such as "EAGAIN", on any system.
func ErrnoName(errno int) string {
	if errno >= 1 && errno <= len(errnoNames) {
		return "E" + errnoNames[errno-1]
	}
	return "errno " + strconv.Itoa(errno)
}

func hex(n uint64) string { return "0x" + strconv.FormatUint(n, 16) }

// Name returns the base name of the module's file, or "" for a nil module.
func (m *Module) Name() string {
	if m == nil || m.Path == "" {
		return ""
	}
	return path.Base(m.Path)
}

// Name returns the innermost function at l, or else "module+0xoffset" with the
// address as the file gives it. It returns "??" for a nil location.
func (l *Location) Name() string {
	switch {
	case l == nil:
		return "??"
	case len(l.Frames) > 0 && l.Frames[0].Function != "":
		return l.Frames[0].Function
	}
	return l.place()
}

// Symbol is like Name, but returns the function that holds the code and not one
// inlined into it. It suits the address of a destructor or a start routine.
func (l *Location) Symbol() string {
	switch {
	case l == nil:
		return "??"
	case len(l.Frames) > 0 && l.Frames[len(l.Frames)-1].Function != "":
		return l.Frames[len(l.Frames)-1].Function
	}
	return l.place()
}

func (l *Location) place() string {
	if l.Module == nil {
		return hex(l.Addr)
	}
	return l.Module.Name() + "+" + hex(l.Addr-l.Module.Bias)
}

// Label returns the variable's name, or else "module+0xoffset". It returns "" for a nil variable.
func (v *Variable) Label() string {
	switch {
	case v == nil:
		return ""
	case v.Name != "":
		return v.Name
	case v.Module == nil:
		return hex(v.Addr)
	case v.TLS:
		return v.Module.Name() + "+tls+" + hex(v.Addr)
	}
	return v.Module.Name() + "+" + hex(v.Addr-v.Module.Bias)
}

// Name returns the label of the variable that contains p, or else the address.
func (p Pointer) Name() string {
	if p.Variable == nil {
		return hex(p.Addr)
	}
	return p.Variable.Label()
}

// Caller returns the innermost location that is not [Location.Background], or nil.
func (s *Stack) Caller() *Location {
	if s == nil {
		return nil
	}
	for _, l := range s.Locations {
		if l != nil && !l.Background() {
			return l
		}
	}
	return nil
}

// Exported returns the innermost function of a module on the stack that has a name, or nothing.
// In a stripped library that is the exported function through which its nameless code was reached.
func (s *Stack) Exported(m *Module) string {
	if s == nil || m == nil {
		return ""
	}
	for _, l := range s.Locations {
		inModule := l != nil && l.Module == m && !l.Guessed
		if inModule && len(l.Frames) > 0 && l.Frames[len(l.Frames)-1].Function != "" {
			return l.Symbol()
		}
	}
	return ""
}
