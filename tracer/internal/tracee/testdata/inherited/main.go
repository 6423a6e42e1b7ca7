// Inherited prints the signal state that it was started with, then launches a shell that prints its limit on open files.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
)

func main() {
	fmt.Printf("%x ", tracee.Inherited())
	done := make(chan struct{})
	loop := tracee.New(tracee.Config{Stop: func(s *tracee.Stop) {
		if s.Last {
			close(done)
		}
	}})
	if _, err := loop.Launch(&backend.Command{Path: "/bin/sh", Args: []string{"sh", "-c", "ulimit -Sn"}, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}); err != nil {
		log.Fatal(err)
	}
	<-done
}
