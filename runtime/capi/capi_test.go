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

// TestLibrary builds the library once, as a user does, for all its checks.
func TestLibrary(t *testing.T) {
	prefix := fixture.RuntimeLibrary(t)
	library := filepath.Join(prefix, "lib", "libortrace_rt.so")

	t.Run("exports", func(t *testing.T) { checkExports(t, library) })
	t.Run("marker notes", func(t *testing.T) { checkMarkerNotes(t, library) })
	t.Run("markers fire", func(t *testing.T) { checkMarkersFire(t, prefix) })
	t.Run("header", checkHeader)
	t.Run("pkg-config", func(t *testing.T) { checkInstallation(t, prefix) })
	t.Run("api", func(t *testing.T) {
		host := fixture.RuntimeHost(t, prefix, "api.c")
		for part := range strings.FieldsSeq(runHost(t, host)) {
			t.Run(part, func(t *testing.T) { runHost(t, host, part) })
		}
	})
	for _, name := range []string{"env_released_late", "key_read_in_destructor", "tls_used_by_key_destructor", "ort_hooks"} {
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
	header, err := os.ReadFile("ortrace_rt.h")
	if err != nil {
		t.Fatal(err)
	}
	var want, got []string
	for _, m := range regexp.MustCompile(`(ortrace_\w+)\(`).FindAllSubmatch(header, -1) {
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
		fixture.Run(t, fixture.Need(t, compiler), append(flags, "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "ortrace_rt.h")...)
	}
}

// checkInstallation installs the library and builds the C example from what pkg-config says.
func checkInstallation(t *testing.T, built string) {
	pkgConfig := fixture.Need(t, "pkg-config")
	root := t.TempDir()
	fixture.Run(t, "make", "-C", fixture.Path(), "-f", "runtime/capi/lib.mk", "--assume-old=lib", "install-lib",
		"LIB_DIR="+built, "DESTDIR="+root, "PREFIX=/opt")
	t.Setenv("PKG_CONFIG_PATH", filepath.Join(root, "opt/lib/pkgconfig"))
	t.Setenv("LD_LIBRARY_PATH", filepath.Join(root, "opt/lib"))
	flags := strings.Fields(fixture.Run(t, pkgConfig, "--cflags", "--libs", "ortrace-rt"))
	if got := runHost(t, fixture.Build(t, fixture.Path("examples/runtime/c/sum.c"), flags...)); got != "499999500000\n" {
		t.Errorf("the example printed %q", got)
	}
}

func TestGoExample(t *testing.T) {
	if got := fixture.Run(t, "go", "run", fixture.Path("examples/runtime/go")); got != "0\n1\n4\n9\n16\n" {
		t.Errorf("the example printed %q", got)
	}
}
