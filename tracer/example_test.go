//go:build linux

package tracer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os/exec"

	"github.com/ortrace/ortrace/tracer"
	"github.com/ortrace/ortrace/tracer/trace"
)

func ExampleRun() {
	var recorded bytes.Buffer
	command := tracer.Command{Args: []string{"sh", "-c", "exit 3"}}
	result, err := tracer.Run(context.Background(), command, tracer.Options{Output: &recorded})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Outcome.Kind, result.Outcome.Code)

	reader, err := trace.NewReader(&recorded)
	if err != nil {
		log.Fatal(err)
	}
	for {
		event, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			log.Fatal(err)
		}
		if exec, ok := event.(*trace.Exec); ok {
			fmt.Println("ran", exec.Command)
		}
	}
	// Output:
	// exit 3
	// ran [sh -c exit 3]
}

func ExampleAttach() {
	server, stop := startServer()
	defer stop()

	// The trace lasts until the context ends. This one ends as soon as it has begun.
	ctx, detach := context.WithCancel(context.Background())
	defer detach()
	var recorded bytes.Buffer
	result, err := tracer.Attach(ctx, server, tracer.Options{Output: &recorded, Started: func(int) { detach() }})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Outcome.Kind)
	// Output: detached
}

func ExampleSnapshot() {
	server, stop := startServer()
	defer stop()

	var recorded bytes.Buffer
	if _, err := tracer.Snapshot(context.Background(), server, tracer.Options{Output: &recorded}); err != nil {
		log.Fatal(err)
	}
	reader, err := trace.NewReader(&recorded)
	if err != nil {
		log.Fatal(err)
	}
	for event, err := reader.Next(); err == nil; event, err = reader.Next() {
		if thread, ok := event.(*trace.ThreadCapture); ok {
			fmt.Println("main thread:", thread.TID == server)
		}
	}
	// Output: main thread: true
}

// startServer starts a process to look at.
func startServer() (pid int, stop func()) {
	server := exec.Command("sleep", "60")
	if err := server.Start(); err != nil {
		log.Fatal(err)
	}
	return server.Process.Pid, func() { _, _ = server.Process.Kill(), server.Wait() }
}
