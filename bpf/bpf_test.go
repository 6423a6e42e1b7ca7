package bpf

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

// Users run the committed object, so it has to be what the source compiles to, wherever the checkout is.
func TestTheObjectMatchesItsSource(t *testing.T) {
	fixture.Need(t, "llvm-strip-14")
	if version := fixture.Run(t, fixture.Need(t, "clang-14"), "--version"); !bytes.Contains([]byte(version), []byte("Debian clang version 14.0.6")) {
		fixture.Missing(t, "the object is built by Debian's clang 14.0.6")
	}
	checkout := t.TempDir()
	if err := os.CopyFS(filepath.Join(checkout, "bpf"), os.DirFS(".")); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"go.mod", "go.sum"} {
		if err := os.Symlink(fixture.Path(name), filepath.Join(checkout, name)); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), "go", "generate", "bpf/bpf.go")
	cmd.Dir = checkout
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	for _, name := range []string{"raw_x86_bpfel.o", "raw_x86_bpfel.go", "raw_arm64_bpfel.o", "raw_arm64_bpfel.go"} {
		committed, _ := os.ReadFile(name)
		if fresh, err := os.ReadFile(filepath.Join(checkout, "bpf", name)); err != nil || !bytes.Equal(fresh, committed) {
			t.Errorf("%s is stale (%v): run go generate ./bpf", name, err)
		}
	}
}
