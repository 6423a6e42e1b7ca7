// Package checkout finds a trace's source files in a repository. It is internal to ortrace.
package checkout

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/ui/report"
)

// Root is the absolute path of a repository's work tree.
type Root string

// Find returns the repository that a CI job has checked out, or else the one around the
// working directory, or else that directory.
func Find() Root {
	dir, _ := os.Getwd() // Without one, no file is in the repository.
	candidates := []string{os.Getenv("GITHUB_WORKSPACE"), os.Getenv("CI_PROJECT_DIR")}
	for d := dir; !slices.Contains(candidates[2:], d); d = filepath.Dir(d) {
		candidates = append(candidates, d)
	}
	candidates = slices.DeleteFunc(candidates, func(d string) bool { return d == "" })
	for _, d := range candidates {
		if _, err := os.Stat(filepath.Join(d, ".git")); err == nil {
			return Root(d)
		}
	}
	return Root(append(candidates, "")[0])
}

// Path returns a source file's path from the root, with forward slashes, and whether it is in the repository.
// A file that was compiled in another checkout is known by the longest end of its path that exists in this one.
func (r Root) Path(file string) (string, bool) {
	if file == "" || r == "" {
		return "", false
	}
	file = path.Clean(file)
	if inside, ok := strings.CutPrefix(file, strings.TrimSuffix(filepath.ToSlash(string(r)), "/")+"/"); ok {
		return inside, true
	}
	for _, system := range []string{"/usr/include/", "/usr/lib/", "/usr/local/include/", "/rustc/"} {
		if strings.HasPrefix(file, system) {
			return "", false
		}
	}
	for rest, more := file, true; more; _, rest, more = strings.Cut(rest, "/") {
		if !filepath.IsLocal(rest) {
			continue
		}
		if info, err := os.Stat(filepath.Join(string(r), rest)); err == nil && info.Mode().IsRegular() {
			return rest, true
		}
	}
	return "", false
}

// Position is a line of a source file. File is relative to the root if Inside is set.
type Position struct {
	File   string
	Line   int
	Inside bool
}

// At returns the position of a line.
func (r Root) At(file string, line int) Position {
	if inside, ok := r.Path(file); ok {
		return Position{inside, line, true}
	}
	return Position{File: file, Line: line}
}

// Stack returns the innermost position of a stack that is in the repository. It is zero if there is none.
func (r Root) Stack(frames []report.Frame) Position {
	for _, f := range frames {
		if p := r.At(f.File, f.Line); p.Inside && !f.System {
			return p
		}
	}
	return Position{}
}

// Step returns where a step of evidence happened, in the repository if any of its frames is.
func (r Root) Step(e report.Evidence) Position {
	p := r.At(e.File, e.Line)
	if caller := r.Stack(e.Stack); !p.Inside && caller.Inside {
		return caller
	}
	return p
}

// Finding returns the position of a finding's last step in the repository, or else of its last step that has one.
func (r Root) Finding(f report.Finding) Position {
	var best Position
	for _, e := range f.Evidence {
		if p := r.Step(e); p.Inside || p.File != "" && !best.Inside {
			best = p
		}
	}
	return best
}
