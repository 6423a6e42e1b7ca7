//go:build linux

// Guest is the first process of a test machine. It runs the commands in
// /commands.json, writes how each went to the second serial port, and turns the machine off.
package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	if os.Getpid() != 1 {
		log.Fatal("this program is only for a test machine, which it turns off")
	}
	if err := run(); err != nil {
		log.Print(err)
	}
	log.Fatal(unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF))
}

func run() error {
	for dir, kind := range map[string]string{"/proc": "proc", "/sys": "sysfs", "/dev": "devtmpfs", "/tmp": "tmpfs"} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(kind, dir, kind, 0, ""); err != nil {
			return &os.PathError{Op: "mount", Path: dir, Err: err}
		}
	}
	script, err := os.ReadFile("/commands.json")
	if err != nil {
		return err
	}
	var commands [][]string
	if err := json.Unmarshal(script, &commands); err != nil {
		return err
	}
	port, err := os.OpenFile("/dev/ttyS1", os.O_WRONLY|unix.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer port.Close() // It waits until everything has been sent.
	for _, args := range commands {
		var stdout, stderr strings.Builder
		cmd := exec.CommandContext(context.Background(), args[0], args[1:]...)
		// The console has the output of a command that never ends, too.
		cmd.Dir, cmd.Stdout, cmd.Stderr = "/tmp", io.MultiWriter(&stdout, os.Stdout), io.MultiWriter(&stderr, os.Stdout)
		start := time.Now()
		if err := cmd.Run(); cmd.ProcessState == nil {
			return err
		}
		result := map[string]any{"Status": cmd.ProcessState.ExitCode(), "Stdout": stdout.String(), "Stderr": stderr.String(), "Took": time.Since(start)}
		if err := json.NewEncoder(port).Encode(result); err != nil {
			return err
		}
	}
	return nil
}
