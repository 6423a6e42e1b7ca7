//go:build linux

package corpus

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

// A toolchain is one way to build a case.
type toolchain struct {
	name, cc, cxx, opt string
	strip              bool
	// library picks a C++ library other than the compiler's own.
	library string
}

var toolchains = []toolchain{
	{name: "gcc-O2", cc: "gcc", cxx: "g++", opt: "-O2"},
	{name: "gcc-O0", cc: "gcc", cxx: "g++", opt: "-O0"},
	{name: "clang-O2", cc: "clang", cxx: "clang++", opt: "-O2"},
	{name: "clang-O0", cc: "clang", cxx: "clang++", opt: "-O0"},
	{name: "stripped", cc: "gcc", cxx: "g++", opt: "-O2", strip: true},
	{name: "libcxx", cc: "clang", cxx: "clang++", opt: "-O2", library: "-stdlib=libc++"},
}

func full() bool { return os.Getenv("ORTRACE_CORPUS") == "full" }

// toolchains returns the first one and, for a third of the cases, another that the name picks, or all in a full run.
func (c testCase) toolchains() []toolchain {
	if c.inField() {
		return toolchains[:1]
	}
	sources, _ := filepath.Glob(filepath.Join(c.dir, "*.cc"))
	// Debian has no libc++ for i386 beside the native one.
	takesLibrary := len(sources) > 0 && !slices.Contains(c.Needs, "m32")
	fitting := slices.DeleteFunc(slices.Clone(toolchains), func(tc toolchain) bool {
		return tc.library != "" && !takesLibrary || c.NotWith[tc.name] != ""
	})
	if full() {
		return fitting
	}
	others := fitting[1:]
	pick := int(crc32.ChecksumIEEE([]byte(c.name())) % uint32(3*len(others)))
	if pick >= len(others) {
		return toolchains[:1]
	}
	return []toolchain{toolchains[0], others[pick]}
}

// build returns the directory that holds the case's programs.
func (c testCase) build(t *testing.T, tc toolchain) string {
	t.Helper()
	c.need(t)
	command := []string{"CC=" + fixture.Need(t, tc.cc), "CXX=" + fixture.Need(t, tc.cxx) + " " + tc.library, "OPT=" + tc.opt, "STRIP=0"}
	if tc.library != "" && fixture.Exec(t, tc.cxx, tc.library, "-xc++", "-E", "-include", "cstddef", os.DevNull).Status != 0 {
		fixture.Missing(t, "libc++ is not installed")
	}
	if tc.strip {
		command[3] = "STRIP=1"
	}
	command = append(command, "sh", filepath.Join(c.dir, "build.sh"))

	cache := os.Getenv("ORTRACE_CORPUS_CACHE")
	if cache == "" {
		out := fixture.Dir(t)
		fixture.Run(t, "env", append(command, out)...)
		return out
	}
	if !filepath.IsAbs(cache) {
		cache = fixture.Path(cache)
	}
	out := filepath.Join(cache, c.name()+"-"+tc.name+"-"+c.digest(t, tc))
	if _, err := os.Stat(out); err == nil {
		return out
	}
	// The rename keeps an interrupted or concurrent build out of the cache.
	partial := fmt.Sprintf("%s.%d", out, os.Getpid())
	t.Cleanup(func() { _ = os.RemoveAll(partial) })
	fixture.Run(t, "env", append(command, partial)...)
	if err := os.Rename(partial, out); err != nil && !errors.Is(err, os.ErrExist) {
		t.Fatal(err)
	}
	return out
}

// digest covers everything that a build depends on.
func (c testCase) digest(t *testing.T, tc toolchain) string {
	t.Helper()
	inputs := fmt.Appendln(nil, tc, c.dir, os.Getenv("EXTRA_FLAGS"), fixture.Run(t, tc.cc, "--version"))
	if slices.Contains(c.Needs, "rustc") {
		inputs = fmt.Appendln(inputs, os.Getenv("RUSTC"), fixture.Run(t, "rustc", "--version"))
	}
	if slices.Contains(c.Needs, "ort") {
		inputs = fmt.Appendln(inputs, fixture.ORT(t))
	}
	entries, err := os.ReadDir(c.dir)
	if err != nil {
		t.Fatal(err)
	}
	files := []string{fixture.Path("testdata", "build.sh"), fixture.Path("testdata", "case.h"), fixture.Path("testdata", "ledger.c")}
	for _, entry := range entries {
		if entry.Name() != "case.json" {
			files = append(files, filepath.Join(c.dir, entry.Name()))
		}
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		inputs = fmt.Appendf(inputs, "%s %q\n", file, text)
	}
	sum := sha256.Sum256(inputs)
	return fmt.Sprintf("%x", sum[:8])
}
