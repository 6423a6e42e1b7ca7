package agent

import (
	"encoding/gob"
	"fmt"
	"os"
	"sync"

	"github.com/ortrace/ortrace/internal/heap"
	"github.com/ortrace/ortrace/tracer/internal/ebpf"
	"golang.org/x/sys/unix"
)

// TakeOver does an agent's work and exits, if this process was started as one.
func TakeOver() {
	var socketFD, outputFD int
	if _, err := fmt.Sscanf(os.Getenv(variable), "%d,%d", &socketFD, &outputFD); err != nil {
		return
	}
	// Anyone can set a variable, and must not gain a setuid program's rights by it.
	if peer, err := unix.GetsockoptUcred(socketFD, unix.SOL_SOCKET, unix.SO_PEERCRED); err != nil || int(peer.Uid) != os.Geteuid() {
		return
	}
	unix.CloseOnExec(socketFD)
	unix.CloseOnExec(outputFD)
	// Init runs locked to the main thread, which makes every wake-up there a switch of threads.
	go func() {
		serve(os.NewFile(uintptr(socketFD), "client"), os.NewFile(uintptr(outputFD), "trace"))
		os.Exit(0)
	}()
	select {}
}

// client is the agent's end of the socket.
type client struct {
	pid int
	// orders is closed when the client has died.
	orders chan order

	mu      sync.Mutex
	encoder *gob.Encoder
}

// tell ignores errors: a client that is gone shows on the reading side.
func (c *client) tell(update Update) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.encoder.Encode(update)
}

func serve(socket, output *os.File) {
	heap.MakeRoom()
	c := &client{pid: os.Getppid(), orders: make(chan order), encoder: gob.NewEncoder(socket)}
	s := &session{client: c, signals: catchSignals()}
	decoder := gob.NewDecoder(socket)
	if decoder.Decode(&s.Request) != nil {
		return
	}
	go func() {
		defer close(c.orders)
		for {
			var o order
			if decoder.Decode(&o) != nil {
				return
			}
			c.orders <- o
		}
	}()
	done := s.record(output)
	if err := output.Close(); err != nil && done.Error == "" {
		done.Error = writeError(err).Error()
	}
	_, done.Lingers = s.backend.(*ebpf.Backend)
	done.Interrupted = s.signals.interrupted.Load()
	c.tell(Update{Done: &done})
	if s.backend != nil {
		// Whoever reads the command's errors from a pipe must not wait for this.
		if null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0); err == nil {
			_ = unix.Dup3(int(null.Fd()), 2, 0)
		}
		_ = s.backend.Close() // Exiting frees whatever is left.
	}
}

// dropInherited closes what the agent held only to pass on, so that a pipe ends
// when the command closes it. Standard error stays, for a crash of the agent itself.
func dropInherited(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
	if null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0); err == nil {
		_ = unix.Dup3(int(null.Fd()), 0, 0)
		_ = unix.Dup3(int(null.Fd()), 1, 0)
		null.Close()
	}
}
