package checkout

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ortrace/ortrace/ui/report"
)

func repository(t *testing.T, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, file := range files {
		path := filepath.Join(dir, file)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestPath(t *testing.T) {
	dir := repository(t, "src/pool.cc", "pool.cc", "mutex")
	for file, want := range map[string]string{
		dir + "/build/../src/pool.cc": "src/pool.cc", dir + "/generated.cc": "generated.cc", dir + "2/other.cc": "",
		"/runner/work/app/src/pool.cc": "src/pool.cc", "../src/pool.cc": "src/pool.cc", "./pool.cc": "pool.cc",
		"/usr/include/c++/12/mutex": "", "/elsewhere/src": "", "": "",
	} {
		if got, inside := Root(dir).Path(file); got != want || inside != (want != "") {
			t.Errorf("Path(%q) = %q, %v, want %q", file, got, inside, want)
		}
	}
}

func TestFind(t *testing.T) {
	workspace, other := repository(t, "app/.git", "app/build/CMakeCache.txt"), repository(t, ".git")
	t.Chdir(filepath.Join(workspace, "app", "build"))
	t.Setenv("CI_PROJECT_DIR", "")
	for variable, want := range map[string]string{"": filepath.Join(workspace, "app"), workspace: filepath.Join(workspace, "app"), other: other} {
		if t.Setenv("GITHUB_WORKSPACE", variable); Find() != Root(want) {
			t.Errorf("with GITHUB_WORKSPACE=%s the root is %s, want %s", variable, Find(), want)
		}
	}
}

func TestFindingPrefersTheRepository(t *testing.T) {
	f := report.Finding{Evidence: []report.Evidence{
		{File: "/app/a.c", Line: 1},
		{File: "/vendor/b.c", Line: 2, Stack: []report.Frame{{File: "/vendor/b.c", Line: 2}, {File: "/app/c.c", Line: 3}}},
		{File: "/vendor/d.c", Line: 4},
	}}
	for root, want := range map[Root]Position{"/app": {"c.c", 3, true}, "/none": {"/vendor/d.c", 4, false}} {
		if got := root.Finding(f); got != want {
			t.Errorf("under %s: %+v, want %+v", root, got, want)
		}
	}
}
