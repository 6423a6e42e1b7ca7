package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
)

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
