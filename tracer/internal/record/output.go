package record

import (
	"sync"
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

const (
	// The writer wakes only to flush, or for this many entries: on a busy machine each time preempts the program.
	flushEvery = 400 * time.Millisecond
	drainAt    = 1 << 14
	// maxQueued bounds the memory used while the writer reads symbols or waits for the disk.
	maxQueued = 1 << 19
)

// Writer is where events go: a trace.Writer, or one that keeps its file within a size.
type Writer interface {
	Write(trace.Event) error
	Flush() error
	Close() error
}

// entry is an event to write, a job that names what later events refer to, or a wait for the disk.
type entry struct {
	event   trace.Event
	job     func()
	flushed chan struct{}
}

// output names and writes events on a goroutine of its own, so that no held thread waits for either.
type output struct {
	mu     sync.Mutex
	room   sync.Cond
	queue  []entry
	wake   chan struct{}
	closed chan error
}

func newOutput(w Writer) *output {
	o := &output{queue: make([]entry, 0, drainAt), wake: make(chan struct{}, 1), closed: make(chan error)}
	o.room.L = &o.mu
	go o.write(w)
	return o
}

func (o *output) add(e entry) {
	o.mu.Lock()
	for len(o.queue) >= maxQueued {
		o.room.Wait()
	}
	o.queue = append(o.queue, e)
	if len(o.queue) == drainAt {
		o.hurry()
	}
	o.mu.Unlock()
}

// hurry starts on the queue now, so that names are ready by the time that the program ends.
func (o *output) hurry() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// flush returns once what is queued has been written.
func (o *output) flush() {
	flushed := make(chan struct{})
	o.add(entry{flushed: flushed})
	o.hurry()
	<-flushed
}

// close writes what is queued and returns the first error in writing.
func (o *output) close() error {
	close(o.wake)
	return <-o.closed
}

func (o *output) write(writer Writer) {
	tick := time.NewTimer(flushEvery)
	defer tick.Stop()
	var (
		batch   = make([]entry, 0, drainAt)
		flushed time.Time
		err     error
	)
	flush := func() {
		if err == nil && time.Since(flushed) >= flushEvery {
			err, flushed = writer.Flush(), time.Now()
			tick.Reset(flushEvery)
		}
	}
	for open := true; open; {
		select {
		case _, open = <-o.wake:
		case <-tick.C:
		}
		o.mu.Lock()
		batch, o.queue = o.queue, batch[:0]
		o.room.Broadcast()
		o.mu.Unlock()
		// After an error the queue is still drained: the program must not stall on a full disk.
		for _, e := range batch {
			switch {
			case e.flushed != nil:
				flushed = time.Time{}
				flush()
				close(e.flushed)
			case err != nil:
			case e.job != nil:
				flush()
				err = runJob(e.job, writer)
			default:
				err = writer.Write(e.event)
			}
		}
		clear(batch)
		flush()
	}
	if err == nil {
		err = writer.Close()
	}
	o.closed <- err
}

// runJob lets a panic cost the job's names, and not the program's life.
func runJob(job func(), writer Writer) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = writer.Write(&trace.Note{Text: describePanic(cause)})
		}
	}()
	job()
	return nil
}
