package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
)

// writeOutput writes the file that -o names, or standard output for "-". It refuses to overwrite one of the traces.
func writeOutput(path string, traces []string, write func(io.Writer) error) error {
	if path == "-" {
		return write(os.Stdout)
	}
	existing, _ := os.Stat(path)
	for _, name := range traces {
		if source, err := os.Stat(name); err == nil && os.SameFile(source, existing) {
			return fmt.Errorf("-o %s would overwrite the trace", path)
		}
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

// toStdout runs write, and turns a closed pipe or a full disk into an error that says so.
func toStdout(write func() error) error {
	// Unless it is caught, SIGPIPE on standard output ends a Go program in silence.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	err := write()
	if failed := (*fs.PathError)(nil); errors.As(err, &failed) {
		return fmt.Errorf("cannot write to standard output: %w", failed.Err)
	}
	return err
}
