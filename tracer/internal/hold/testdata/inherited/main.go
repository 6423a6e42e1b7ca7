// Inherited prints the signal state that it was started with, then launches a shell that prints its limit on open files.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/hold"
)

func main() {
	fmt.Printf("%x ", hold.Inherited())
	done := make(chan struct{})
	loop := hold.New(hold.Config{Stop: func(s *hold.Stop) {
		if s.Last {
			close(done)
		}
	}})
	if _, err := loop.Launch(&backend.Command{Path: "/bin/sh", Args: []string{"sh", "-c", "ulimit -Sn"}, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}); err != nil {
		log.Fatal(err)
	}
	<-done
}
