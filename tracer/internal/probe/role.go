package probe

import (
	"slices"
	"strings"
	"unicode"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/trace"
)

// No library says which of its functions shuts it down, but nearly all name it with one of a few
// words. The candidates stay few because they are taken from what one module imports from another.
// A wrong guess costs little: the recorder removes the probes of a function that is called often.

// Role is what the name of a function says that it is for.
type Role uint8

// The roles.
const (
	NoRole Role = iota
	// Ends shuts down a library or one of its handles.
	Ends
	// Starts starts a library or makes a handle. It shows that what had ended may be alive again.
	Starts
	// AwaitsSignal is sigtimedwait, on which libc builds sigwait and sigwaitinfo.
	AwaitsSignal
	// OpensSignalFile is signalfd, and Reads is read, which is watched only in a process that has such a file.
	OpensSignalFile
	Reads
	// HandlesSignal is a handler that a stop signal has been seen to run.
	HandlesSignal
	// ClosesInterpreter begins the last step of an interpreter's shutdown.
	ClosesInterpreter
)

// Wanted is a function to watch, in whichever module defines it.
type Wanted struct {
	// Symbol is the name as it stands in a symbol table.
	Symbol string
	Role   Role
	// Kind is set for Ends.
	Kind trace.ShutdownKind
	// Common marks a word such as close, free or new, which libraries use for their small change too.
	Common bool
}

// Stem returns the words that come before the one of the role, which gnutls_global_init shares
// with gnutls_global_deinit.
func (w Wanted) Stem() string {
	all := words(baseName(w.Symbol))
	end := slices.IndexFunc(all, func(word string) bool {
		_, ends := endingOf(word)
		_, begins := beginningOf(word)
		return ends || begins
	})
	return strings.Join(all[:max(end, 0)], " ")
}

// ending is what one word says of the function that has it in its name.
type ending struct {
	kind   trace.ShutdownKind
	common bool
	// glued marks a word that is told even at the end of another, as in gzclose and H5Fclose.
	glued bool
}

var endings = map[string]ending{
	"shutdown":     {kind: trace.ShutdownStop, glued: true},
	"quit":         {kind: trace.ShutdownStop},
	"exit":         {kind: trace.ShutdownStop},
	"stop":         {kind: trace.ShutdownStop, common: true},
	"cleanup":      {kind: trace.ShutdownClose, glued: true},
	"terminate":    {kind: trace.ShutdownClose, glued: true},
	"term":         {kind: trace.ShutdownClose},
	"terminus":     {kind: trace.ShutdownClose},
	"finalize":     {kind: trace.ShutdownClose, glued: true},
	"finalise":     {kind: trace.ShutdownClose},
	"fini":         {kind: trace.ShutdownClose},
	"deinit":       {kind: trace.ShutdownClose, glued: true},
	"uninit":       {kind: trace.ShutdownClose},
	"deinitialize": {kind: trace.ShutdownClose},
	"uninitialize": {kind: trace.ShutdownClose},
	"teardown":     {kind: trace.ShutdownClose},
	"done":         {kind: trace.ShutdownClose, common: true},
	"close":        {kind: trace.ShutdownClose, common: true, glued: true},
	"destroy":      {kind: trace.ShutdownClose, common: true, glued: true},
	"unload":       {kind: trace.ShutdownClose, common: true},
	"free":         {kind: trace.ShutdownFree, common: true, glued: true},
	"delete":       {kind: trace.ShutdownFree, common: true},
	"del":          {kind: trace.ShutdownFree, common: true},
	"dispose":      {kind: trace.ShutdownFree, common: true},
	"finish":       {kind: trace.ShutdownRelease, common: true},
	"end":          {kind: trace.ShutdownRelease, common: true},
	"release":      {kind: trace.ShutdownRelease, common: true},
	"unref":        {kind: trace.ShutdownRelease, common: true},
}

// beginnings are the words of a function that starts something, and whether each is common.
var beginnings = map[string]bool{
	"init": false, "initialize": false, "initialise": false, "initscr": false, "startup": false, "setup": false, "genesis": false,
	"start": true, "open": true, "new": true, "newstate": true, "create": true, "connect": true,
}

// bystanders are the words of a function that asks about an ending, or arranges for one, as set_close_callback does.
var bystanders = map[string]bool{
	"is": true, "was": true, "has": true, "can": true, "should": true, "get": true, "set": true, "on": true, "at": true,
	"add": true, "remove": true, "register": true, "unregister": true, "push": true, "pop": true,
	"cb": true, "callback": true, "handler": true, "hook": true,
}

// known are the functions whose role does not rest on their words.
var known = map[string]Wanted{
	"sigwait":       {Symbol: "sigtimedwait", Role: AwaitsSignal},
	"sigwaitinfo":   {Symbol: "sigtimedwait", Role: AwaitsSignal},
	"sigtimedwait":  {Symbol: "sigtimedwait", Role: AwaitsSignal},
	"signalfd":      {Symbol: "signalfd", Role: OpensSignalFile},
	"Py_Finalize":   {},
	"Py_FinalizeEx": {},
	"Py_Exit":       {},
	"delscreen":     {Symbol: "delscreen", Role: Ends, Kind: trace.ShutdownClose, Common: true},

	// Every binary imports this, and it would be looked for in vain in every other.
	"__gmon_start__": {},
}

// wanted lists the imports of a binary that are worth watching, and those of its own functions that are.
func (f *finder) wanted() {
	if f.System {
		return
	}
	f.hosted()
	for symbol := range f.binary.Imports() {
		if w := roleOf(symbol); w.Role != NoRole {
			f.Imports = append(f.Imports, w)
		}
	}
}

// roleOf judges a function by the words of its name. Of several words that end something, the rarest decides.
func roleOf(symbol string) Wanted {
	if w, ok := known[symbol]; ok {
		return w
	}
	w := Wanted{Symbol: symbol}
	for _, word := range words(baseName(symbol)) {
		if bystanders[word] {
			return Wanted{}
		}
		e, ends := endingOf(word)
		common, begins := beginningOf(word)
		switch {
		case ends && (w.Role != Ends || w.Common && !e.common):
			w.Role, w.Kind, w.Common = Ends, e.kind, e.common
		case begins && w.Role == NoRole:
			w.Role, w.Common = Starts, common
		}
	}
	return w
}

// Cleans reports a function that is named as one that shuts something down, or a C++ destructor.
func Cleans(symbol string) bool {
	name := symbolize.Demangle(symbol)
	return roleOf(symbol).Role == Ends || strings.Contains(name, "::~") && !strings.HasPrefix(name, "std::")
}

func endingOf(word string) (ending, bool) {
	if e, ok := endings[word]; ok {
		return e, true
	}
	// Every import of every library comes by here, so this tries the word's tails and not the whole table.
	for i := 1; i+len("free") <= len(word); i++ {
		if e := endings[word[i:]]; e.glued {
			return e, true
		}
	}
	return ending{}, false
}

// beginningOf also tells open and create at the end of a word, as in gzopen and H5Fcreate.
func beginningOf(word string) (common, ok bool) {
	if strings.HasSuffix(word, "open") || strings.HasSuffix(word, "create") {
		return true, true
	}
	common, ok = beginnings[word]
	return common, ok
}

// baseName returns a function's name without its namespace, class and template arguments.
// It is empty for data, and for the functions of the C++ library, constructors, destructors and operators.
func baseName(symbol string) string {
	if !strings.HasPrefix(symbol, "_Z") {
		return symbol
	}
	if !mayHaveRole(symbol) {
		return ""
	}
	name := symbolize.Demangle(symbol)
	if strings.HasPrefix(name, "std::") || strings.ContainsAny(name, "~ <") {
		return ""
	}
	parts := strings.Split(name, "::")
	if n := len(parts); n > 1 && parts[n-1] == parts[n-2] {
		return ""
	}
	return parts[len(parts)-1]
}

// mayHaveRole spares most C++ names their demangling, which takes a hundred times as long.
func mayHaveRole(mangled string) bool {
	lower := strings.ToLower(mangled)
	for word := range endings {
		if strings.Contains(lower, word) {
			return true
		}
	}
	for beginning := range beginnings {
		if strings.Contains(lower, beginning) {
			return true
		}
	}
	return false
}

// words splits a name in lower case at underscores, at digits and where a capital follows a small letter.
func words(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}
