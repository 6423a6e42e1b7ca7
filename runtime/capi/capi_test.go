//go:build linux && cgo

package capi

import (
	"context"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ortrace/ortrace/internal/fixture"
)

const header = "../internal/core/ortrace_rt.h"

// TestLibrary builds the library once, as a user does, for all its checks.
func TestLibrary(t *testing.T) {
	prefix := fixture.RuntimeLibrary(t)
	library := filepath.Join(prefix, "lib", "libortrace_rt.so")

	t.Run("exports", func(t *testing.T) { checkExports(t, library) })
	t.Run("marker notes", func(t *testing.T) { checkMarkerNotes(t, library) })
	t.Run("markers fire", func(t *testing.T) { checkMarkersFire(t, prefix) })
	t.Run("header", checkHeader)
	t.Run("installation", func(t *testing.T) { checkInstallation(t, prefix) })
	t.Run("parts", func(t *testing.T) { checkParts(t, prefix, "cc") })
	t.Run("habits", func(t *testing.T) { checkHabits(t, prefix, "cc") })
	t.Run("unloading", func(t *testing.T) { checkUnloading(t, prefix) })
	// The sanitizer is in the host alone, as it is with an installed library.
	t.Run("TSan host", func(t *testing.T) { checkParts(t, prefix, "clang", "-fsanitize=thread") })
	t.Run("C++ header", func(t *testing.T) {
		runHost(t, fixture.RuntimeHost(t, prefix, "owners.cc", "-std=c++11", "-pedantic", "-O0", asan, fatal))
	})
	for name := range strings.FieldsSeq("env_released_late key_read_in_destructor tls_used_by_key_destructor ort_hooks") {
		t.Run(name, func(t *testing.T) { runHost(t, fixture.RuntimeHost(t, prefix, name+".cc")) })
	}
}

func runHost(t *testing.T, host string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, host, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

func open(t *testing.T, path string) *elf.File {
	t.Helper()
	f, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return f
}

// checkExports wants exactly the functions that the header declares.
func checkExports(t *testing.T, library string) {
	text, err := os.ReadFile(header)
	if err != nil {
		t.Fatal(err)
	}
	var want, got []string
	for _, m := range regexp.MustCompile(`(ortrace_\w+)\(`).FindAllSubmatch(text, -1) {
		want = append(want, string(m[1]))
	}
	f := open(t, library)
	symbols, err := f.DynamicSymbols()
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range symbols {
		// The name of a symbol version is an absolute symbol.
		if s.Section != elf.SHN_UNDEF && s.Section != elf.SHN_ABS && elf.ST_BIND(s.Info) != elf.STB_LOCAL {
			got = append(got, s.Name)
		}
	}
	slices.Sort(want)
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("exports (-header +library):\n%s", diff)
	}
	if soname, _ := f.DynString(elf.DT_SONAME); !slices.Equal(soname, []string{"libortrace_rt.so.1"}) {
		t.Errorf("soname = %q", soname)
	}
}

func checkHeader(t *testing.T) {
	for compiler, flags := range map[string][]string{"cc": {"-xc", "-std=c99"}, "c++": {"-xc++", "-std=c++11"}} {
		flags = append(flags, "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", header)
		fixture.Run(t, fixture.Need(t, compiler), flags...)
	}
}

// checkInstallation installs the library and builds the examples, with pkg-config and with CMake.
func checkInstallation(t *testing.T, built string) {
	pkgConfig := fixture.Need(t, "pkg-config")
	root := t.TempDir()
	fixture.Run(t, "make", "-C", fixture.Path(), "-f", "runtime/capi/lib.mk", "--assume-old=lib", "install-lib",
		"LIB_DIR="+built, "DESTDIR="+root, "PREFIX=/opt")
	t.Setenv("PKG_CONFIG_PATH", filepath.Join(root, "opt/lib/pkgconfig"))
	t.Setenv("LD_LIBRARY_PATH", filepath.Join(root, "opt/lib"))
	flags := strings.Fields(fixture.Run(t, pkgConfig, "--cflags", "--libs", "ortrace-rt"))
	cmake, out := fixture.Need(t, "cmake"), t.TempDir()
	fixture.Run(t, cmake, "-S", fixture.Path("examples/runtime/cpp"), "-B", out, "-DCMAKE_PREFIX_PATH="+root+"/opt")
	fixture.Run(t, cmake, "--build", out)
	inC := fixture.Build(t, fixture.Path("examples/runtime/c/sum.c"), flags...)
	for _, sum := range []string{inC, out + "/sum", out + "/sum-static"} {
		if got := runHost(t, sum); got != "499999500000\n" {
			t.Errorf("%s printed %q", sum, got)
		}
	}
}

func TestGoExample(t *testing.T) {
	if got := fixture.Run(t, "go", "run", fixture.Path("examples/runtime/go")); got != "0\n1\n4\n9\n16\n" {
		t.Errorf("the example printed %q", got)
	}
}
