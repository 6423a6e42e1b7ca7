package diagnose

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// A thread that waits for ever is idle, unless it is trying to stop something. This file tells the two apart.

// sign is what shows that a thread is stopping something.
type sign uint8

// The signs, weakest first.
const (
	noSign sign = iota
	// inDestructor is the destructor of any object, such as a local of main. One that only joins
	// a thread is also a way to keep a server running, so it does not show that anything was meant to stop.
	inDestructor
	// afterSignal is the time after a stop signal, in which a server may go on serving the clients that it has.
	afterSignal
	// inStopFunction is a function whose name says that it stops something.
	inStopFunction
	// inTeardown is exit, dlclose, the end of a thread or a library's shutdown call.
	inTeardown
)

// stage is a teardown of libc's or Python's that a thread is in.
type stage uint8

const (
	noStage stage = iota
	stageTLS
	stageKeys
	stageExit
	stageELF
	stageDlclose
	stagePthreadExit
	stageFinalize
	stageWorkerExit
	stagePoolTerminate
)

var stages = map[timeline.Phase]stage{
	timeline.TLSDestructors: stageTLS,
	timeline.KeyDestructors: stageKeys,
	timeline.ExitHandlers:   stageExit,
	timeline.ELFDestructors: stageELF,
	timeline.InDlclose:      stageDlclose,
}

// stopping is the teardown that a captured thread is in.
type stopping struct {
	sign sign
	// since is when it began or, where that was not recorded, when the thread began to wait.
	since time.Duration
	// At most one of these says where the thread is.
	stage    stage
	call     *timeline.ShutdownCall
	function spot
}

func (p *process) stoppingOf(c *timeline.ThreadCapture) stopping {
	s := stopping{sign: inTeardown, since: p.waitingSince(c), stage: p.libcTeardown(c)}
	if s.stage != noStage {
		if c.Call != nil {
			s.since = c.Call.Start
		}
		return s
	}
	// A library's inner shutdown calls say less than the one that the program made.
	for call := c.Thread.ShutdownAt(c.Time); call != nil; call = call.Parent {
		if !awaitsStop(nameWords(call.Function.Symbol())) {
			s.call, s.since = call, call.Time
		}
	}
	if s.call != nil {
		if !s.call.Teardown() {
			s.sign = inStopFunction
		}
		return s
	}
	s.stage = pythonTeardown(c)
	if s.stage != noStage {
		return s
	}
	s.function, s.sign = p.stopFunction(c)
	// An executor's shutdown lets its tasks run to their end, so it does not show that they were meant to stop.
	if executor := executorShutdown(c); s.sign == noSign && executor.location != nil {
		s.function, s.sign = executor, inDestructor
	}
	if s.sign < afterSignal && p.answersSignal(c) {
		s.sign, s.since = afterSignal, p.Stop.Time
	}
	return s
}

// libcTeardown returns which of libc's teardowns a captured thread is in. A process
// that was joined late has no history, so its stacks are read too.
func (p *process) libcTeardown(c *timeline.ThreadCapture) stage {
	switch {
	case c.Phase >= timeline.TLSDestructors && p.tearsDown(c):
		return stages[c.Phase]
	case under(c.Stack, oneOf("dlclose")):
		return stageDlclose
	case under(c.Stack, oneOf("exit", "quick_exit", "__run_exit_handlers")):
		return stageExit
	case under(c.Stack, oneOf("__call_tls_dtors")):
		return stageTLS
	case under(c.Stack, oneOf("__nptl_deallocate_tsd")) || p.inKeyDestructor(c):
		return stageKeys
	case c.Thread.Quit != nil || under(c.Stack, oneOf("pthread_exit")):
		return stagePthreadExit
	}
	return noStage
}

// inKeyDestructor reports a thread whose outermost function of the program's own is a key's destructor,
// where libc's has no name.
func (p *process) inKeyDestructor(c *timeline.ThreadCapture) bool {
	const maxKeys = 1024
	if !c.Thread.Recovered || c.Thread.IsMain() {
		return false
	}
	for _, l := range slices.Backward(locations(c.Stack)) {
		if l.Module != nil && !system(l) {
			isDestructor := func(k *timeline.Key) bool { return k.Destructor != nil && k.Destructor.Addr == l.Entry }
			return slices.ContainsFunc(p.Keys[:min(len(p.Keys), maxKeys)], isDestructor)
		}
	}
	return false
}

// answersSignal reports a thread whose wait holds up the answer to a stop signal. Every thread
// is in the phase of shutdown then, but most are idle workers that nobody means to wait for.
func (p *process) answersSignal(c *timeline.ThreadCapture) bool {
	if p.Stop == nil || p.Stop.Time > c.Time {
		return false
	}
	// A program may shrug off SIGINT, and go back to what it was doing.
	if p.Stop.Number != sigTERM {
		return p.joinedSince(c, p.Stop.Time) && (c.Thread.IsMain() || c.Thread == p.Stop.Thread)
	}
	return c.Thread.IsMain() || c.Thread == p.Stop.Thread && c.Wait.Kind == trace.WaitJoin
}

func (p *process) joinedSince(c *timeline.ThreadCapture, moment time.Duration) bool {
	return c.Wait.Kind == trace.WaitJoin && p.waitingSince(c) >= moment
}

// stopFunction returns the function on a thread's stack that best shows it to be stopping something.
func (p *process) stopFunction(c *timeline.ThreadCapture) (found spot, best sign) {
	own := spots(p.calls(c))
	for i, s := range own {
		sign := signOfName(s.frame.Function)
		// A worker may well be named after what it is for, as cleanup_loop is.
		isWork := !c.Thread.IsMain() && (c.Wait.Kind != trace.WaitJoin || i == len(own)-1 && s.name() == routine(c.Thread))
		if sign == inStopFunction && isWork {
			continue
		}
		if sign > best {
			found, best = s, sign
		}
	}
	// The destructors of a language's library are not the program's own: those of std::jthread and std::future wait.
	if best == noSign && under(c.Stack, func(name string) bool { return signOfName(name) == inDestructor }) {
		return firstOf(own), inDestructor
	}
	return found, best
}

var (
	stopWords = []string{
		"close", "cleanup", "deinit", "destroy", "dispose", "fini", "finalise", "finalize", "free",
		"quit", "shut", "shutdown", "stop", "teardown", "term", "terminate", "uninit",
	}
	// waitWords are those of a function that runs or waits until something else stops it, as run_until_shutdown does.
	waitWords  = []string{"await", "block", "listen", "loop", "main", "run", "serve", "until", "wait", "watch"}
	wordOfName = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)
)

func signOfName(function string) sign {
	if strings.Contains(function, "::~") || strings.Contains(function, "drop_in_place") ||
		strings.HasSuffix(function, "Drop>::drop") {
		return inDestructor
	}
	words := nameWords(function)
	if slices.ContainsFunc(words, oneOf(stopWords...)) && !awaitsStop(words) {
		return inStopFunction
	}
	return noSign
}

// awaitsStop tells wait_for_shutdown from stop_and_wait and uv_loop_close.
func awaitsStop(words []string) bool {
	first := slices.IndexFunc(words, oneOf(waitWords...))
	if first < 0 || slices.ContainsFunc(words[:first], oneOf(stopWords...)) {
		return false
	}
	namesLoop := words[first] == "loop" || words[first] == "main"
	return !namesLoop || slices.Contains(words, "until")
}

// nameWords splits the name of a function, without its scopes and template arguments, into lower-case words.
func nameWords(function string) []string {
	name := stableName(function)
	words := wordOfName.FindAllString(name[strings.LastIndex(name, ":")+1:], -1)
	for i, word := range words {
		words[i] = strings.ToLower(word)
	}
	return words
}

// calls returns the locations of a captured thread inside its teardown, with the functions that tail calls have hidden.
func (p *process) calls(c *timeline.ThreadCapture) []*trace.Location {
	all := slices.Clone(inner(c.Stack))
	hidden := evidenceOf[*trace.TailCall](p, c.Thread)
	for _, tail := range slices.Backward(hidden) {
		if tail.Function != nil && tail.Frame > 0 && tail.Frame < len(all) {
			all = slices.Insert(all, tail.Frame, tail.Function)
		}
	}
	return all
}

// signalHandler returns the handler that a stack is in, and the program's code that the signal
// interrupted. Either may be zero.
func signalHandler(s *trace.Stack) (handler, interrupted spot, ok bool) {
	all := locations(s)
	i := slices.IndexFunc(all, func(l *trace.Location) bool { return l.Signal })
	if i < 0 {
		return handler, interrupted, false
	}
	if inside := spots(all[:i]); len(inside) > 0 {
		handler = inside[len(inside)-1]
	}
	return handler, firstOf(spots(all[i+1:])), true
}
