package cirun

import (
	"debug/elf"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

// checkInstalled has an installed binary explain a crash, with nothing of the checkout in reach.
func (j *job) checkInstalled(binary, version string) {
	j.t.Helper()
	j.buildPlugin()
	j.env = []string{"PATH=" + filepath.Dir(binary) + ":/usr/bin:/bin"}
	contains(j.t, j.must(`ortrace --version`), "ortrace version "+version+" (")
	contains(j.t, j.expect(139, `ortrace run -o t.ortrace -- bin/host`).Stderr, "[code-unloaded]", "cache_release")
	contains(j.t, j.must(`ortrace explain code-unloaded`), "## Mechanism")
	j.must(`ortrace export --format html -o t.html t.ortrace && test -s t.html && test -s t.pb.gz`)
}

func TestArchive(t *testing.T) {
	fixture.Need(t, "make")
	j := newJob(t)
	const name = "ortrace-v1.2.3-linux-amd64"
	j.must(`make -C "$1" -f dist.mk dist VERSION=v1.2.3 DIST_TARGETS=linux-amd64 DIST_DIR="$PWD"`, fixture.Path())
	contains(t, j.must(`sha256sum -c SHA256SUMS && tar -xvzf $1.tar.gz`, name), name+".tar.gz: OK", "/LICENSE", "/completions/ortrace.zsh", "/docs/ci.md")
	binary := filepath.Join(j.dir, name, "ortrace")
	f, err := elf.Open(binary)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if f.Section(".interp") != nil || f.Section(".symtab") == nil {
		t.Error("the binary must be static and keep its symbol table")
	}
	j.checkInstalled(binary, "v1.2.3")
}

// TestGoInstall fetches the work tree from a git repository that stands in for the module's own.
// It has its own module cache, filled from the usual one. With -trimpath both share the build cache.
func TestGoInstall(t *testing.T) {
	fixture.Need(t, "git")
	j := newJob(t)
	cache, proxy, _ := strings.Cut(strings.TrimSpace(j.must(`go env GOMODCACHE GOPROXY`)), "\n")
	j.env = append(j.env, "GIT_CONFIG_GLOBAL="+filepath.Join(j.dir, "gitconfig"), "GIT_ALLOW_PROTOCOL=file")
	j.must(`set -e
		git config --global user.name test
		git config --global user.email test@example.invalid
		git config --global "url.file://$PWD/origin.insteadOf" https://github.com/ortrace/ortrace
		git init -q --bare origin
		export GIT_DIR="$PWD/origin" GIT_WORK_TREE="$1"
		cd "$1" && git add -A && git commit -qm snapshot && git tag v0.1.0`, fixture.Path())
	j.env = append(j.env, "GOMODCACHE="+filepath.Join(j.dir, "modules"), "GOBIN="+filepath.Join(j.dir, "installed"), "CGO_ENABLED=0",
		"GOPROXY=file://"+cache+"/cache/download,"+proxy, "GOPRIVATE=github.com/ortrace", "GONOSUMDB=*", "GOFLAGS=-modcacherw -trimpath")
	j.must(`go install github.com/ortrace/ortrace/cmd/ortrace@v0.1.0`)
	if err := os.RemoveAll(filepath.Join(j.dir, "modules")); err != nil {
		t.Fatal(err)
	}
	j.checkInstalled(filepath.Join(j.dir, "installed", "ortrace"), "v0.1.0")
}
