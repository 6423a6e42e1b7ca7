//go:build kernels

package kernels

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
)

// kernels returns the paths of the kernel images to test.
func kernels(t *testing.T) []string {
	paths := filepath.SplitList(os.Getenv("ORTRACE_KERNELS"))
	if len(paths) == 0 {
		paths = []string{download(t)}
	}
	for i, path := range paths {
		if filepath.Ext(path) == ".deb" {
			dir := t.TempDir()
			fixture.Run(t, fixture.Need(t, "dpkg-deb"), "--extract", path, dir)
			paths[i] = only(t, filepath.Join(dir, "boot", "vmlinuz-*"))
		}
	}
	return paths
}

func download(t *testing.T) string {
	found := fixture.Run(t, fixture.Need(t, "apt-cache"), "search", "--names-only", `^linux-image-6\.1\.0-[0-9]+-cloud-amd64-unsigned$`)
	name, _, _ := strings.Cut(found, " ")
	if name == "" {
		fixture.Missing(t, "apt knows no Linux 6.1 package: run apt-get update on Debian 12, or set ORTRACE_KERNELS")
	}
	cmd := exec.CommandContext(t.Context(), "apt-get", "download", name)
	cmd.Dir = fixture.Dir(t)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return only(t, filepath.Join(cmd.Dir, "*.deb"))
}

func only(t *testing.T, pattern string) string {
	matches, _ := filepath.Glob(pattern)
	if len(matches) != 1 {
		t.Fatalf("%s matches %q, want one file", pattern, matches)
	}
	return matches[0]
}

// machine is an emulated computer with no network. Its root is a cpio archive in the "newc" format.
type machine struct {
	*testing.T
	goarch   string
	emulator []string
	script   Script
	// compilers is the folder of those that work for the machine.
	compilers string
	archive   bytes.Buffer
	has       map[string]bool
}

const bootFlags = "loglevel=5 panic=-1 mitigations=off"

func newMachine(t *testing.T, goarch string, emulator ...string) *machine {
	fixture.Need(t, emulator[0])
	m := &machine{T: t, goarch: goarch, emulator: emulator, has: map[string]bool{}}
	m.add("/tmp", shared, nil)
	m.install("/init", m.compile("build", "./internal/kernels/guest"))
	return m
}

// The modes of files.
const executable, symlink, directory, shared = 0o100755, 0o120777, 0o040755, 0o041777

func (m *machine) add(path string, mode int, content []byte) {
	if m.has[path] || path == "/" || path == "." {
		return
	}
	m.add(filepath.Dir(path), directory, nil)
	m.has[path] = true
	name := strings.TrimPrefix(path, "/") + "\x00"
	m.archive.WriteString("070701")
	// Inode, mode, user, group, links, time, size, two devices, the name's size and a checksum.
	for _, field := range []int{len(m.has), mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name), 0} {
		fmt.Fprintf(&m.archive, "%08x", field)
	}
	for _, part := range [][]byte{[]byte(name), content} {
		m.archive.Write(part)
		m.archive.Write(make([]byte, -m.archive.Len()&3))
	}
}

// addTree copies the files and links of a folder whose paths in the machine are wanted.
func (m *machine) addTree(path, source string, wanted func(path string) bool) {
	err := filepath.WalkDir(source, func(from string, entry fs.DirEntry, err error) error {
		to := filepath.Join(path, strings.TrimPrefix(from, source))
		if err != nil || entry.IsDir() || !wanted(to) {
			return err
		}
		if target, err := os.Readlink(from); err == nil {
			m.add(to, symlink, []byte(target))
			return nil
		}
		content, err := os.ReadFile(from)
		m.add(to, executable, content)
		return err
	})
	if err != nil {
		m.Fatal(err)
	}
}

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

// install copies a program to path, and the libraries that it needs to where they are here.
func (m *machine) install(path, source string) {
	content, err := os.ReadFile(source)
	if err != nil {
		m.Fatal(err)
	}
	m.add(path, executable, content)
	// It fails on a static program, and on one for another processor.
	needed, _ := exec.CommandContext(m.Context(), fixture.Need(m, "ldd"), source).Output()
	for _, match := range libraryPath.FindAllStringSubmatch(string(needed), -1) {
		if !m.has[match[1]] {
			m.install(match[1], match[1])
		}
	}
}

// compile runs a go command that writes a static program, and returns its path.
func (m *machine) compile(verb string, args ...string) string {
	out := filepath.Join(m.TempDir(), "program")
	cmd := exec.CommandContext(m.Context(), "go", append([]string{verb, "-buildvcs=false", "-o", out}, args...)...)
	cmd.Dir, cmd.Env = fixture.Path(), append(os.Environ(), "CGO_ENABLED=0", "GOARCH="+m.goarch)
	if output, err := cmd.CombinedOutput(); err != nil {
		m.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return out
}

// root finishes the archive, and returns its path.
func (m *machine) root() string {
	script, err := json.Marshal(m.script)
	m.add("/script.json", executable, script)
	m.add("TRAILER!!!", 0, nil)
	path := filepath.Join(m.TempDir(), "initramfs")
	if err := errors.Join(err, os.WriteFile(path, m.archive.Bytes(), 0o644)); err != nil {
		m.Fatal(err)
	}
	return path
}

// compileFor runs a compiler as the machine has asked. Tests ask for 64 bits with a flag that only x86 knows.
func (m *machine) compileFor(c *Command) Result {
	args := append(c.Args[1:], strings.Fields(*cflags)...)
	args = slices.DeleteFunc(args, func(arg string) bool { return arg == "-m64" })
	cmd := exec.CommandContext(m.Context(), filepath.Join(m.compilers, c.Args[0]), args...)
	var stdout, stderr strings.Builder
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.Dir, &stdout, &stderr
	if err := errors.Join(os.MkdirAll(filepath.Dir(c.Keep), 0o755), cmd.Run()); err != nil {
		return Result{Status: 1, Stderr: stderr.String() + err.Error()}
	}
	made, _ := os.ReadFile(c.Keep) // It may have been asked only to print something.
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Kept: made}
}

// serve answers the machine until it is off, and returns the results of its commands.
func (m *machine) serve(port io.ReadWriter) (results []Result) {
	for from, to := json.NewDecoder(port), json.NewEncoder(port); ; {
		var message Message
		if from.Decode(&message) != nil {
			return results
		}
		if message.Result != nil {
			results = append(results, *message.Result)
		} else if to.Encode(m.compileFor(message.Compile)) != nil {
			return results
		}
	}
}

var kernelFault = regexp.MustCompile(`BUG:|WARNING: CPU|Oops|Kernel panic`)

// boot runs the machine, whose console is the test's output, and returns the results of its commands.
func (m *machine) boot(t *testing.T, kernel string) []Result {
	ctx := t.Context()
	if deadline, ok := t.Deadline(); ok {
		var cancel func()
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-10*time.Second))
		defer cancel()
	}
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "port"), os.NewFile(uintptr(pair[1]), "port")
	defer ours.Close()
	// With a thread for each processor, QEMU can run a stale breakpoint after the kernel has patched a tracepoint in.
	cmd := exec.CommandContext(ctx, m.emulator[0], append([]string{
		"-accel", "tcg,thread=single", "-m", "2048", "-nodefaults", "-nic", "none", "-display", "none",
		"-no-reboot", "-serial", "stdio", "-chardev", "socket,id=host,fd=3", "-kernel", kernel, "-initrd", m.root(),
	}, m.emulator[1:]...)...)
	var console bytes.Buffer
	cmd.Stdout = io.MultiWriter(&console, t.Output())
	cmd.Stderr, cmd.ExtraFiles = cmd.Stdout, []*os.File{theirs}
	if err := errors.Join(cmd.Start(), theirs.Close()); err != nil {
		t.Fatal(err)
	}
	results := m.serve(ours)
	if err := cmd.Wait(); err != nil || len(results) != len(m.script.Commands) || kernelFault.Match(console.Bytes()) {
		t.Fatalf("the machine finished %d of %d commands (%v), or its kernel complained",
			len(results), len(m.script.Commands), err)
	}
	return results
}
