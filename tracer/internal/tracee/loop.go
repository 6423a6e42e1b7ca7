// Package tracee controls processes with ptrace, for both back ends.
//
// The kernel takes ptrace requests only from the thread that attached, so a
// [Loop] owns one thread, which waits for stops, shows each to its user and lets
// the stopped thread go on as it would have untraced. [New], [Loop.Launch],
// [Loop.Do] and [Loop.Close] are for other goroutines. Every other method is for
// the loop's own: call it from a callback, or from a function given to Do.
package tracee

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Mode says which threads are traced.
type Mode uint8

// The modes. Both follow the children that a traced thread forks.
const (
	EveryThread Mode = iota
	// Leaders traces the main thread of each process, the first threads that it starts, and those given
	// to Process.Adopt. Only the main thread makes an Exiting stop. A process is lost to the loop when
	// a thread that is not traced execs; the launched command is still reported Gone.
	Leaders
)

// Config is what a Loop traces and whom it tells.
type Config struct {
	Mode Mode
	// Stop is called for each stop. The thread goes on when it returns, unless it was held or released.
	Stop func(*Stop)
	// Resume, if set, is called just before a thread goes on.
	Resume func(*Thread)
}

// Loop is the ptrace thread and what it traces.
type Loop struct {
	config    Config
	tid       int
	threads   map[int]*Thread
	processes map[int]*Process
	// early holds the first stops of children whose parents have not reported them yet.
	early map[int]unix.WaitStatus
	// queue lists the threads with a status that was collected and not yet shown.
	queue    []*Thread
	settling bool
	closed   bool
	command  *command
	// reapEvery is how often ended threads are looked for while a seize waits.
	reapEvery time.Duration

	spin spinner
	// recent lists the threads that last went on, the latest first.
	recent  [4]int
	started time.Time
	sweepAt time.Duration

	calls   chan func()
	waiting atomic.Int32
	done    chan struct{}
}

// New starts a loop that traces nothing yet.
func New(config Config) *Loop {
	l := &Loop{
		config:    config,
		threads:   map[int]*Thread{},
		processes: map[int]*Process{},
		early:     map[int]unix.WaitStatus{},
		reapEvery: prompt,
		started:   time.Now(),
		calls:     make(chan func()),
		done:      make(chan struct{}),
	}
	started := make(chan struct{})
	go l.run(started)
	<-started
	return l
}

// run never unlocks its thread, so that the thread ends with it and the kernel
// detaches whatever could not be stopped. The main thread would not end.
func (l *Loop) run(started chan struct{}) {
	runtime.LockOSThread()
	if unix.Gettid() == unix.Getpid() {
		go l.run(started)
		<-started
		runtime.UnlockOSThread()
		return
	}
	defer close(l.done)
	l.tid = unix.Gettid()
	prepareSignals()
	sigmask(unix.SIG_UNBLOCK, Bit(doorbell))
	close(started)
	for !l.closed {
		switch {
		case len(l.queue) > 0:
			l.dispatchNext()
		case l.waiting.Load() > 0:
			(<-l.calls)()
			// Callers in quick succession must not starve the traced threads.
			l.sweepIfDue()
		case !l.collect():
			(<-l.calls)()
		}
	}
}

// doorbell interrupts the loop's wait4. Go's handler drops a real-time signal that nobody asked for.
const doorbell = unix.Signal(63)

var prepareSignals = sync.OnceFunc(func() {
	action := swapAction(doorbell, nil)
	action.flags &^= saRestart
	swapAction(doorbell, &action)
	// Every stop raises SIGCHLD, and running Go's handler for it would cost more than serving the stop.
	swapAction(unix.SIGCHLD, &sigaction{})
})

// Do runs f on the loop's thread, between two stops, and waits for it. After Close it does nothing.
func (l *Loop) Do(f func()) {
	finished := make(chan struct{})
	call := func() {
		l.waiting.Add(-1)
		f()
		close(finished)
	}
	l.waiting.Add(1)
	// A ring just before the loop enters wait4 is lost, so it is repeated.
	for pause := spinTime; ; pause = min(2*pause, 50*time.Millisecond) {
		select {
		case <-l.done:
			return
		default:
			_ = unix.Tgkill(unix.Getpid(), l.tid, doorbell) // Only a loop that has ended is not there.
		}
		select {
		case l.calls <- call:
			<-finished
			return
		case <-l.done:
		case <-time.After(pause):
		}
	}
}

// Close lets go of every process and ends the loop. Stops that were under way
// are still shown. Last, if set, runs once no traced thread can run any more.
func (l *Loop) Close(last func()) {
	l.Do(func() {
		l.settle(l.Processes)
		if last != nil {
			last()
		}
		for _, t := range l.threads {
			t.detach()
		}
		for _, p := range l.processes {
			p.closeMemory()
		}
		l.closed = true
	})
	<-l.done
	// The kernel drops the remaining tracees as the thread ends, a moment after its goroutine.
	for limit := time.Now().Add(time.Second); unix.Tgkill(unix.Getpid(), l.tid, 0) == nil && time.Now().Before(limit); {
		time.Sleep(50 * time.Microsecond)
	}
}

// Process returns a traced process, or nil.
func (l *Loop) Process(pid int) *Process { return l.processes[pid] }

// Thread returns a traced thread, or nil.
func (l *Loop) Thread(tid int) *Thread { return l.threads[tid] }
