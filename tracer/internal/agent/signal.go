package agent

import (
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// sameSignal is how far apart the client and the agent may see one signal that was sent to their group.
const sameSignal = 100 * time.Millisecond

// signals remembers when the agent itself last got each signal. None of them ends or stops it.
type signals struct {
	seen        [32]atomic.Pointer[time.Time]
	interrupted atomic.Bool
}

func catchSignals() *signals {
	s, caught := new(signals), make(chan os.Signal, 16)
	signal.Notify(caught, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2,
		unix.SIGALRM, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGCONT,
		unix.SIGILL, unix.SIGTRAP, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGSTKFLT, unix.SIGSYS)
	tracee.IgnoreLibcSignals()
	go func() {
		for received := range caught {
			now := time.Now()
			s.seen[received.(syscall.Signal)].Store(&now)
			if received == unix.SIGINT {
				s.interrupted.Store(true)
			}
		}
	}()
	return s
}

// forget drops the signals that came before there was a command to get them too.
func (s *signals) forget() {
	for i := range s.seen {
		s.seen[i].Store(nil)
	}
}

// groupWide reports whether a signal that the client just got came to the agent
// too, as one from the terminal or to the whole process group does.
func (s *signals) groupWide(sig syscall.Signal) bool {
	if int(sig) >= len(s.seen) {
		return false
	}
	for start := time.Now(); time.Since(start) < sameSignal; time.Sleep(time.Millisecond) {
		if at := s.seen[sig].Swap(nil); at != nil && start.Sub(*at) < 10*sameSignal {
			return true
		}
	}
	return false
}

// pass gives the command a signal that was sent to the client, exactly once. After the command, its daemons get it.
func (s *session) pass(sig syscall.Signal, from backend.Sender) {
	switch sig {
	case unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM:
		s.backend.Capture(trace.CaptureInterrupt)
	}
	groupWide := s.signals.groupWide(sig)
	// A SIGCONT for a command that is running is the echo of mirrorStop.
	if sig == unix.SIGCONT && !s.stopped.Load() {
		return
	}
	heirs := []int{s.pid}
	if roster := s.backend.Roster(); s.WaitAll && !roster.Has(s.pid) {
		heirs = survivors(roster)
	}
	for _, pid := range heirs {
		if group, _ := unix.Getpgid(pid); !groupWide || group != unix.Getpgrp() {
			s.backend.Pass(pid, sig, from)
		}
	}
}

// mirrorStop keeps the client stopped while the command is, since the client is what the shell waits for.
func (s *session) mirrorStop(stopped bool) {
	if s.stopped.Swap(stopped) == stopped || !s.JobControl || os.Getppid() != s.client.pid {
		return
	}
	sig := unix.SIGCONT
	if stopped {
		sig = unix.SIGSTOP
	}
	_ = unix.Kill(s.client.pid, sig)
}
