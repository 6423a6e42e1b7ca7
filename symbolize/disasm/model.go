package disasm

import (
	"strings"

	"github.com/ortrace/ortrace/symbolize/arch"
)

// model applies a function whose code is not read, and returns its result.
func (m *machine) model(c Call, args *Arguments) Value {
	if !c.Target.is(Constant) && c.Symbol == "" {
		m.fn.Indirect = true
	}
	switch strings.TrimLeft(c.Symbol, "_") {
	case "tls_get_addr":
		index := args[0]
		if c.Symbol == "___tls_get_addr" {
			index = args[firstPrivate]
		}
		if v, _, ok := m.program.Slot(uint64(index.Offset)); ok && index.is(Constant) {
			return v
		}
	case "pthread_getspecific", "tss_get":
		m.note(args[0], getKeyBy, 0)
		return args[0].vague()
	case "pthread_setspecific", "tss_set":
		m.note(args[0], setKeyBy, 0)
		m.note(args[1], Address, 0)
	case "memset", "bzero", "explicit_bzero":
		m.note(args[0], Write|Clear, 0)
		return args[0]
	case "errno_location", "pthread_self", "getpid", "gettid", "sched_yield":
	default:
		if frees(c.Symbol) {
			m.note(args[0], Free, 0)
			break
		}
		if m.deletes(c.Target, args[0]) {
			m.note(args[0], Free, 0)
		}
		for _, v := range m.passed(args, nil) {
			m.note(v, Address, 0)
		}
	}
	return unknown
}

// deletes recognises a delete through an object's vtable. It calls the second entry,
// where the destructor comes first in the class.
func (m *machine) deletes(target, object Value) bool {
	entry, _ := target.Source()
	owner, loaded := entry.Source()
	return loaded && owner == object && int(entry.Then[entry.Loads-1]) == m.arch.WordSize
}

// knownByName reports a function whose code is not worth reading, even where it is linked in statically.
func knownByName(symbol string) bool {
	switch strings.TrimLeft(symbol, "_") {
	case "tls_get_addr", "malloc", "calloc", "realloc",
		"pthread_getspecific", "pthread_setspecific", "tss_get", "tss_set":
		return true
	}
	return frees(symbol) || arch.NeverReturns(symbol)
}

// frees reports a library function that ends the life of what its first argument stands for.
func frees(symbol string) bool {
	switch symbol {
	case "free", "cfree", "munmap", "close", "fclose", "pclose", "closedir", "dlclose", "regfree", "freelocale",
		"iconv_close", "sem_destroy", "sem_close", "mtx_destroy", "cnd_destroy", "pthread_key_delete", "__rust_dealloc":
		return true
	}
	isDelete := strings.HasPrefix(symbol, "_ZdlPv") || strings.HasPrefix(symbol, "_ZdaPv")
	return isDelete || strings.HasPrefix(symbol, "pthread_") && strings.HasSuffix(symbol, "_destroy")
}

// destroys reports a C++ destructor, by the Itanium ABI's mangling, or Rust's drop glue.
func destroys(symbol string) bool {
	switch symbol[max(len(symbol)-4, 0):] {
	case "D0Ev", "D1Ev", "D2Ev":
		return strings.HasPrefix(symbol, "_ZN")
	}
	return strings.HasPrefix(symbol, "_ZN4core3ptr") && strings.Contains(symbol, "drop_in_place")
}
