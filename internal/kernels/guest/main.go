//go:build linux

// Guest is the first process of a test machine. It runs the commands in /script.json, tells the host how
// each went, and turns the machine off. Under any other name it is a compiler, whose work the host does.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ortrace/ortrace/internal/kernels"
	"golang.org/x/sys/unix"
)

const compilerSocket = "@compiler"

func main() {
	if name := filepath.Base(os.Args[0]); name != "init" {
		os.Exit(compile(name, os.Args[1:]))
	}
	if os.Getpid() != 1 {
		log.Fatal("this program is only for a test machine, which it turns off")
	}
	if err := run(); err != nil {
		log.Print(err)
	}
	log.Fatal(unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF))
}

func compile(name string, args []string) int {
	command := kernels.Command{Args: append([]string{name}, args...)}
	command.Dir, _ = os.Getwd()
	if i := slices.Index(args, "-o"); i >= 0 {
		command.Keep = args[i+1]
	}
	var result kernels.Result
	conn, err := new(net.Dialer).DialContext(context.Background(), "unix", compilerSocket)
	if err == nil {
		err = errors.Join(json.NewEncoder(conn).Encode(command), json.NewDecoder(conn).Decode(&result))
	}
	if err == nil && len(result.Kept) > 0 {
		err = os.WriteFile(command.Keep, result.Kept, 0o755)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(result.Stdout)
	fmt.Fprint(os.Stderr, result.Stderr)
	return result.Status
}

// host is the other end of the port.
type host struct {
	sync.Mutex
	to   *json.Encoder
	from *json.Decoder
}

// forward passes one request of a compiler's to the host, and the answer back.
func (h *host) forward(conn net.Conn) error {
	h.Lock()
	defer h.Unlock()
	defer conn.Close()
	var command kernels.Command
	var answer json.RawMessage
	if err := json.NewDecoder(conn).Decode(&command); err != nil {
		return err
	}
	if err := errors.Join(h.to.Encode(kernels.Message{Compile: &command}), h.from.Decode(&answer)); err != nil {
		return err
	}
	_, err := conn.Write(answer)
	return err
}

func (h *host) serveCompilers(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err == nil {
			err = h.forward(conn)
		}
		if err != nil {
			log.Print(err)
		}
	}
}

func prepare(script *kernels.Script) error {
	for _, m := range [][2]string{{"/proc", "proc"}, {"/sys", "sysfs"}, {"/dev", "devtmpfs"}, {"/dev/pts", "devpts"}} {
		if err := errors.Join(os.MkdirAll(m[0], 0o755), unix.Mount(m[1], m[0], m[1], 0, "")); err != nil {
			return &os.PathError{Op: "mount", Path: m[0], Err: err}
		}
	}
	err := errors.Join(os.Symlink("/proc/self/fd", "/dev/fd"), os.Symlink("fd/1", "/dev/stdout"))
	if err := errors.Join(err, raiseLoopback()); err != nil {
		return err
	}
	text, err := os.ReadFile("/script.json")
	if err := errors.Join(err, json.Unmarshal(text, script)); err != nil {
		return err
	}
	for _, path := range script.Modules {
		image, err := os.ReadFile(path)
		if err := errors.Join(err, unix.InitModule(image, "")); err != nil {
			return &os.PathError{Op: "load", Path: path, Err: err}
		}
	}
	return nil
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// openPort waits for the device, which appears a moment after its driver.
func openPort(path string) (port *os.File, err error) {
	for range 1000 {
		if port, err = os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY, 0); err == nil {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return port, err
}

func run() error {
	var script kernels.Script
	if err := prepare(&script); err != nil {
		return err
	}
	port, err := openPort(script.Port)
	if err != nil {
		return err
	}
	defer port.Close() // It waits until everything has been sent.
	listener, err := new(net.ListenConfig).Listen(context.Background(), "unix", compilerSocket)
	if err != nil {
		return err
	}
	h := &host{to: json.NewEncoder(port), from: json.NewDecoder(port)}
	go h.serveCompilers(listener)
	for _, command := range script.Commands {
		var stdout, stderr strings.Builder
		cmd := exec.CommandContext(context.Background(), command.Args[0], command.Args[1:]...)
		// The console has the output of a command that never ends, too.
		cmd.Stdout, cmd.Stderr = io.MultiWriter(&stdout, os.Stdout), io.MultiWriter(&stderr, os.Stdout)
		cmd.Dir, cmd.Env, cmd.WaitDelay = command.Dir, script.Env, time.Second
		start := time.Now()
		if err := cmd.Run(); cmd.ProcessState == nil {
			return err
		}
		result := kernels.Result{
			Status: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String(),
			Took: time.Since(start),
		}
		result.Kept, _ = os.ReadFile(command.Keep) // The host misses what is not there.
		if err := h.to.Encode(kernels.Message{Result: &result}); err != nil {
			return err
		}
	}
	return nil
}
