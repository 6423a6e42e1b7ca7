//go:build kernels

package kernels

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
)

const bootLimit = 15 * time.Minute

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

// initramfs is a cpio archive in the "newc" format, which the kernel unpacks as its root.
type initramfs struct {
	*testing.T
	archive bytes.Buffer
	has     map[string]bool
}

func (fs *initramfs) add(path string, mode int, content []byte) {
	const directory = 0o040755
	if fs.has[path] || path == "/" || path == "." {
		return
	}
	fs.add(filepath.Dir(path), directory, nil)
	fs.has[path] = true
	name := strings.TrimPrefix(path, "/") + "\x00"
	fs.archive.WriteString("070701")
	// Inode, mode, user, group, links, time, size, two devices, the name's size and a checksum.
	for _, field := range []int{len(fs.has), mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name), 0} {
		fmt.Fprintf(&fs.archive, "%08x", field)
	}
	for _, part := range [][]byte{[]byte(name), content} {
		fs.archive.Write(part)
		fs.archive.Write(make([]byte, -fs.archive.Len()&3))
	}
}

const executable = 0o100755

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

// install copies a program to path, and the libraries that it needs to where they are here.
func (fs *initramfs) install(path, source string) {
	content, err := os.ReadFile(source)
	if err != nil {
		fs.Fatal(err)
	}
	fs.add(path, executable, content)
	needed, _ := exec.CommandContext(fs.Context(), fixture.Need(fs, "ldd"), source).Output() // It fails on a static program.
	for _, match := range libraryPath.FindAllStringSubmatch(string(needed), -1) {
		if !fs.has[match[1]] {
			fs.install(match[1], match[1])
		}
	}
}

// compile runs a go command that writes a static program, and returns its path.
func compile(t *testing.T, verb []string, pkg string) string {
	out := filepath.Join(t.TempDir(), "program")
	cmd := exec.CommandContext(t.Context(), "go", append(verb, "-o", out, pkg)...)
	cmd.Dir, cmd.Env = fixture.Path(), append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return out
}

// write finishes the archive with a first process that runs the commands, and returns its path.
func (fs *initramfs) write(commands [][]string) string {
	script, err := json.Marshal(commands)
	if err != nil {
		fs.Fatal(err)
	}
	fs.add("/commands.json", executable, script)
	fs.install("/init", compile(fs.T, []string{"build", "-buildvcs=false"}, "./internal/kernels/guest"))
	fs.add("TRAILER!!!", 0, nil)
	path := filepath.Join(fs.TempDir(), "initramfs")
	if err := os.WriteFile(path, fs.archive.Bytes(), 0o644); err != nil {
		fs.Fatal(err)
	}
	return path
}

var kernelFault = regexp.MustCompile(`BUG:|WARNING: CPU|Oops|Kernel panic`)

// boot runs a machine, emulated and with no network, and returns the results of its n commands.
func boot(t *testing.T, kernel, initramfs string, n int, env ...string) []fixture.Result {
	ctx, cancel := context.WithTimeout(t.Context(), bootLimit)
	defer cancel()
	port := filepath.Join(t.TempDir(), "results")
	// With a thread for each processor, QEMU can run a stale int3 after the kernel has patched a tracepoint in.
	console, err := exec.CommandContext(ctx, fixture.Need(t, "qemu-system-x86_64"),
		"-accel", "tcg,thread=single", "-smp", "2", "-m", "1536", "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
		"-serial", "stdio", "-serial", "file:"+port, "-kernel", kernel, "-initrd", initramfs,
		"-append", "console=ttyS0 loglevel=5 panic=-1 mitigations=off "+strings.Join(env, " "),
	).CombinedOutput()
	written, _ := os.ReadFile(port)
	var results []fixture.Result
	for decoder := json.NewDecoder(bytes.NewReader(written)); ; {
		var result struct {
			fixture.Result
			Took time.Duration
		}
		if decoder.Decode(&result) != nil {
			break
		}
		t.Logf("command %d took %v", len(results), result.Took.Round(time.Millisecond))
		results = append(results, result.Result)
	}
	if err != nil || len(results) != n || kernelFault.Match(console) {
		t.Fatalf("the machine finished %d of %d commands (%v). Its console:\n%s", len(results), n, err, console)
	}
	return results
}
