// Package libcs builds test programs against each libc that ortrace supports,
// and holds the end-to-end tests that trace them.
package libcs

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

// Libc is one way to link a C program.
type Libc struct {
	Compiler string
	Flags    []string
	// Dir holds the shared libraries, unless they are the system's or there are none.
	Dir                    string
	Musl, Static, Stripped bool
}

// Build compiles a C file and returns the program's path.
func (l Libc) Build(tb testing.TB, source string, flags ...string) string {
	tb.Helper()
	return fixture.BuildWith(tb, l.Compiler, source, slices.Concat(l.Flags, flags)...)
}

// Each runs a subtest for every libc. Besides those that CI installs, it takes each directory
// in ORTRACE_LIBCS, which has to hold a glibc or a musl with its loader.
func Each(t *testing.T, test func(t *testing.T, libc Libc)) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the programs are for Linux")
	}
	run := func(name string, find func(t *testing.T) Libc) {
		t.Run(name, func(t *testing.T) { test(t, find(t)) })
	}
	run("system", func(*testing.T) Libc { return Libc{Compiler: "cc"} })
	run("static", func(*testing.T) Libc { return Libc{Compiler: "cc", Flags: []string{"-static"}, Static: true} })
	run("static-pie", func(*testing.T) Libc { return Libc{Compiler: "cc", Flags: []string{"-static-pie"}, Static: true} })
	run("i386", func(t *testing.T) Libc { return i386(t) })
	run("i386-static", func(t *testing.T) Libc { return i386(t, "-static") })
	run("musl", func(*testing.T) Libc { return Libc{Compiler: "musl-gcc", Musl: true} })
	run("musl-static", func(*testing.T) Libc {
		return Libc{Compiler: "musl-gcc", Flags: []string{"-static"}, Musl: true, Static: true}
	})
	for _, version := range Versions {
		run(version, func(t *testing.T) Libc { return Sysroot(t, version, false) })
		run(version+"-stripped", func(t *testing.T) Libc { return Sysroot(t, version, true) })
	}
	for _, dir := range filepath.SplitList(os.Getenv("ORTRACE_LIBCS")) {
		run(strings.ReplaceAll(strings.Trim(dir, "/"), "/", "-"), func(t *testing.T) Libc { return other(t, dir) })
	}
}

func i386(t *testing.T, flags ...string) Libc {
	t.Helper()
	fixture.NeedM32(t)
	return Libc{Compiler: "cc", Flags: append(flags, "-m32"), Static: len(flags) > 0}
}

// Versions lists the glibc releases that ORTRACE_SYSROOTS has to hold.
var Versions = []string{"2.17", "2.28", "2.39"}

// Files lists the binaries of glibc that ortrace probes.
var Files = []string{"libc.so.6", "libpthread.so.0", "libdl.so.2", loader}

const loader = "ld-linux-x86-64.so.2"

// Sysroot returns one of the Versions, as shipped or without its symbols.
func Sysroot(t *testing.T, version string, stripped bool) Libc {
	t.Helper()
	root := sysroot(t, version)
	dir := filepath.Join(root, "lib64")
	if stripped {
		shipped := dir
		dir = fixture.Dir(t)
		for _, file := range Files {
			fixture.Run(t, fixture.Need(t, "strip"), "-o", filepath.Join(dir, file), filepath.Join(shipped, file))
		}
	}
	return Libc{Compiler: "cc", Flags: slices.Concat(linkAgainst(root), runWith(dir, loader), oldRuntime(t)), Dir: dir, Stripped: stripped}
}

func sysroot(t *testing.T, version string) string {
	t.Helper()
	for _, root := range fixture.Sysroots(t) {
		if records, _ := filepath.Glob(filepath.Join(root, "..", "..", "conda-meta", "sysroot_linux-64-"+version+"-*")); len(records) > 0 {
			return root
		}
	}
	fixture.Missing(t, "ORTRACE_SYSROOTS has no glibc "+version)
	return ""
}

// linkAgainst puts a sysroot's start files and libraries before the system's, which a native compiler prefers.
func linkAgainst(root string) []string {
	lib := filepath.Join(root, "usr", "lib64")
	return []string{"--sysroot=" + root, "-B" + lib, "-L" + lib, "-Wl,-rpath-link," + filepath.Join(root, "lib64")}
}

// oldRuntime finds libgcc_s and libstdc++ beside ONNX Runtime. The system's may need a newer glibc.
func oldRuntime(t *testing.T) []string {
	t.Helper()
	lib := filepath.Join(fixture.ORT(t), "lib")
	return []string{"-Wl,-rpath," + lib, "-Wl,-rpath-link," + lib}
}

func runWith(dir, loader string) []string {
	return []string{"-Wl,--disable-new-dtags,-rpath," + dir, "-Wl,--dynamic-linker," + filepath.Join(dir, loader)}
}

// other links against a libc that is no newer than the one in dir, and runs with that.
func other(t *testing.T, dir string) Libc {
	t.Helper()
	has := func(file string) bool {
		_, err := os.Stat(filepath.Join(dir, file))
		return err == nil
	}
	switch {
	case has(loader):
		return Libc{Compiler: "cc", Flags: slices.Concat(linkAgainst(sysroot(t, Versions[1])), runWith(dir, loader), oldRuntime(t)), Dir: dir}
	case has("ld-linux.so.2"):
		return Libc{Compiler: "cc", Flags: append(i386(t).Flags, runWith(dir, "ld-linux.so.2")...), Dir: dir}
	default:
		return Libc{Compiler: "musl-gcc", Flags: runWith(dir, "libc.so"), Dir: dir, Musl: true}
	}
}
