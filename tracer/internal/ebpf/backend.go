// Package ebpf is the back end that traces with uprobes and tracepoints. It is
// internal to ortrace and may change in any release.
//
// The programs of package bpf write every event to one ring, whose order is the
// order of the trace. To launch, the main thread of each process is also ptraced, and a few others.
// Their stops carry no events of their own: they keep the thread waiting until the ring has
// been emptied into the Sink, which is how probes get ahead of new code.
//
// Everything but the ring's reader runs on the ptrace loop's thread, so nothing here is locked.
package ebpf

import (
	"cmp"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ortrace/ortrace/bpf"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

const (
	// sweepEvery is how often at most the back end looks for what no event announces.
	sweepEvery = 100 * time.Millisecond
	// killLimit is how long Kill waits for a process that is stuck in the kernel.
	killLimit = 30 * time.Second
)

// Backend implements backend.Backend.
type Backend struct {
	kernel *kernel
	loop   *tracee.Loop
	sink   backend.Sink

	root      int
	launched  bool
	processes map[int]*process
	roster    *backend.Roster
	// releasing lists the ptraced processes to let go of.
	releasing []*process
	// waiting lists the hits whose threads wait for an answer.
	waiting  []bpf.RawHeader
	done     chan struct{}
	stopPump func()
	detached bool
	// passedFor is in whose name ortrace last sent a signal.
	passedFor backend.Sender

	points    map[uint32]*point
	lastPoint uint32
	linkedAt  time.Time
	retired   []io.Closer
	closing   sync.Mutex

	losses losses
	hit    backend.Hit
}

var _ backend.Backend = (*Backend)(nil)

// options let tests take the paths that a large machine with a new kernel does not.
type options struct {
	ringSize  uint32
	backlog   int // in blocks
	doze      time.Duration
	perfLinks bool
}

// New loads the BPF programs, which trace nothing yet. Its error is one line
// that names the cause and the remedy.
func New() (*Backend, error) { return newBackend(options{}) }

func newBackend(o options) (*Backend, error) {
	if err := check(); err != nil {
		return nil, err
	}
	k, err := load(o)
	if err != nil {
		return nil, err
	}
	b := &Backend{
		kernel: k, roster: backend.NewRoster(),
		processes: map[int]*process{}, points: map[uint32]*point{}, done: make(chan struct{}),
		stopPump: func() {}, losses: losses{checked: backend.Now()},
	}
	b.loop = tracee.New(tracee.Config{Mode: tracee.Leaders, Stop: b.stopped})
	return b, nil
}

// Launch implements backend.Backend.
func (b *Backend) Launch(cmd *backend.Command, sink backend.Sink) (pid int, err error) {
	b.sink, b.launched = sink, true
	b.kernel.control.Patience = uint64(waitLimit())
	atomic.StoreUint32(&b.kernel.control.Holding, 1)
	if pid, err = b.loop.Launch(cmd); err == nil {
		b.startPump()
	}
	return pid, err
}

// Attach implements backend.Backend.
func (b *Backend) Attach(pid int, sink backend.Sink) (err error) {
	first := b.sink == nil
	b.loop.Do(func() {
		b.sink = sink
		// The ring may hold the news that a process which is followed has made this one.
		b.catchUp()
		if b.processes[pid] != nil {
			return
		}
		at := backend.At{Time: backend.Now(), PID: pid, TID: pid}
		p := b.addProcess(pid)
		if err = b.kernel.follow(p.pidfd); err != nil || p.ended() {
			if p.pidfd < 0 || p.ended() {
				err = tracee.Exited(pid)
			}
			b.removeProcess(p)
			return
		}
		b.root = cmp.Or(b.root, pid)
		b.join(p, at, backend.At{})
	})
	if first {
		b.startPump()
	}
	return err
}

// startPump has the events delivered as they come, and not only when a process stops.
func (b *Backend) startPump() {
	stop, stopped := make(chan struct{}), make(chan struct{})
	b.stopPump = sync.OnceFunc(func() { close(stop); <-stopped })
	go func() {
		defer close(stopped)
		for swept := time.Now(); ; {
			select {
			case <-b.kernel.ring.ready:
			case <-stop:
				return
			}
			if time.Since(swept) < sweepEvery {
				b.loop.Do(b.catchUp)
			} else {
				swept = time.Now()
				b.loop.Do(b.sweep)
			}
		}
	}()
}

// drain delivers everything that has happened so far.
func (b *Backend) drain() {
	b.kernel.ring.drain(b.deliver)
	b.reportLosses()
}

// catchUp drains and then releases, which can show further stops and so must not happen within a drain.
func (b *Backend) catchUp() {
	b.drain()
	for len(b.releasing) > 0 {
		p := b.releasing[0]
		b.releasing = b.releasing[1:]
		b.release(p)
	}
	b.answer()
}

// sweep ends the processes whose last events were lost or came before they were followed.
func (b *Backend) sweep() {
	var ended []*process
	for _, p := range b.processes {
		if !b.reaps(p) && p.ended() {
			ended = append(ended, p)
		}
	}
	b.catchUp()
	for _, p := range ended {
		b.end(p)
	}
	for _, p := range b.processes {
		b.forgetReplaced(p)
	}
	b.closeRetired()
}

// reaps reports whether the process is ortrace's own child, whose end is the loop's to report.
func (b *Backend) reaps(p *process) bool { return b.launched && p.pid == b.root }

// Done implements backend.Backend.
func (b *Backend) Done() <-chan struct{} { return b.done }

// Roster implements backend.Backend.
func (b *Backend) Roster() *backend.Roster { return b.roster }

// Capture implements backend.Backend.
func (b *Backend) Capture(reason trace.CaptureReason) {
	b.loop.Do(func() {
		b.catchUp()
		for _, p := range b.sortedProcesses() {
			if seized := b.captureLive(p, reason); seized != nil && !p.held {
				seized.Release(nil)
			}
		}
	})
}

// Kill implements backend.Backend.
func (b *Backend) Kill(reason trace.CaptureReason) {
	b.loop.Do(func() {
		b.catchUp()
		for _, p := range b.sortedProcesses() {
			b.captureLive(p, reason)
		}
		b.sendKill()
	})
	b.killAll()
}

func (b *Backend) sendKill() {
	for _, p := range b.processes {
		_ = unix.PidfdSendSignal(p.pidfd, unix.SIGKILL, nil, 0) // It may have just ended.
	}
}

// killAll goes on killing until no process is left, since one may have been forking.
func (b *Backend) killAll() {
	for limit, alive := time.Now().Add(killLimit), true; alive && time.Now().Before(limit); time.Sleep(time.Millisecond) {
		alive = false
		b.loop.Do(func() {
			b.sweep()
			b.sendKill()
			alive = len(b.processes) > 0
		})
	}
}

// Detach implements backend.Backend.
func (b *Backend) Detach() error {
	if b.detached {
		return nil
	}
	b.detached = true
	b.stopPump()
	atomic.StoreUint32(&b.kernel.control.Holding, 0)
	b.loop.Close(func() {
		if b.sink == nil {
			return
		}
		b.sweep()
		atomic.StoreUint32(&b.kernel.control.Enabled, 0)
		b.drain()
		for _, p := range b.sortedProcesses() {
			if p.status != nil {
				b.end(p)
			} else {
				b.finishDeath(p, nil)
				b.removeProcess(p)
			}
		}
		b.reportCuts()
	})
	return nil
}

// Close implements backend.Backend.
func (b *Backend) Close() error {
	err := b.Detach()
	if b.kernel == nil {
		return err
	}
	links := make(chan error)
	go func() { links <- closeAll(b.retired) }()
	err = errors.Join(err, b.kernel.close(), <-links)
	b.closing.Lock()
	defer b.closing.Unlock()
	b.kernel, b.retired = nil, nil
	return err
}
