package quarantine

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

// Users run the committed library, so it has to be what the source compiles to, wherever the checkout is.
func TestTheLibraryMatchesItsSource(t *testing.T) {
	if version := fixture.Run(t, fixture.Need(t, "clang-14"), "--version"); !strings.Contains(version, "Debian clang version 14.0.6") {
		fixture.Missing(t, "the library is built by Debian's clang 14.0.6")
	}
	fixture.Need(t, "aarch64-linux-gnu-ld")
	checkout := t.TempDir()
	if err := os.CopyFS(checkout, os.DirFS(".")); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "go", "generate", "quarantine.go")
	cmd.Dir = checkout
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	for _, name := range []string{"quarantine_amd64.so", "quarantine_arm64.so"} {
		committed, _ := os.ReadFile(name)
		if fresh, err := os.ReadFile(filepath.Join(checkout, name)); err != nil || !bytes.Equal(fresh, committed) {
			t.Errorf("%s is stale (%v): run go generate ./tracer/internal/quarantine", name, err)
		}
	}
}

// The program checks what an allocator promises, from several threads, on a stack of its own and across a fork.
func TestItIsAnAllocator(t *testing.T) {
	for _, compiler := range []string{"gcc", "musl-gcc"} {
		program := fixture.BuildWith(t, compiler, "testdata/allocator.c", "-fno-builtin")
		for _, spare := range []bool{false, true} {
			path, err := Install(spare, 0)
			if err != nil {
				t.Fatal(err)
			}
			defer os.RemoveAll(filepath.Dir(path))
			if got := fixture.Exec(t, "env", "LD_PRELOAD="+path, program); got != (fixture.Result{Stdout: "ok\n"}) {
				t.Errorf("%s, sparing %v: %+v", compiler, spare, got)
			}
		}
	}
}
