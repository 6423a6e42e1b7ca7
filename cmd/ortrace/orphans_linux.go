//go:build amd64 || arm64

package main

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// reapOrphans does the duty of process 1, as a container's entry point must, until stop is called.
// It also takes the status of the agent, which is only for an error message.
func reapOrphans() (stop func()) {
	if os.Getpid() != 1 {
		return func() {}
	}
	ended, stopped := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(ended, unix.SIGCHLD)
	go func() {
		defer close(stopped)
		for range ended {
			for pid := 1; pid > 0; {
				pid, _ = unix.Wait4(-1, nil, unix.WNOHANG, nil)
			}
		}
	}()
	return func() {
		signal.Stop(ended)
		close(ended)
		<-stopped
	}
}
