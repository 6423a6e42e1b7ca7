package web

import (
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	pprof "github.com/google/pprof/profile"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/ui/profile"
)

// pprof opens a source file by whatever name the profile gives, and looks for a
// relative name in every parent of its search path. A trace chooses those names.
// So pprof gets a profile of its own, which names only private copies of files
// that were read through Options.Sources.

const maxSourceSize = 16 << 20

func (s *server) serveSource(w http.ResponseWriter, r *http.Request, filter profile.Filter) error {
	if s.Sources == nil {
		http.Error(w, "To see source code, start ortrace ui with --source-dir DIR. It reads files only from there.", http.StatusNotImplemented)
		return nil
	}
	copies, err := os.MkdirTemp("", "ortrace-source")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(copies) }()
	if copies, err = filepath.Abs(copies); err != nil {
		return err
	}

	p := s.profile(filter)
	shown, err := s.copySources(p, copies)
	if err != nil {
		return err
	}
	if len(shown) == 0 {
		http.Error(w, "None of the source files that this trace names is under --source-dir.", http.StatusNotFound)
		return nil
	}
	views, err := mount(p)
	if err == nil {
		views["/source"].ServeHTTP(renamer{w, strings.NewReplacer(append(shown, withWayBack(filter)...)...)}, r)
	}
	return err
}

// copySources copies the profile's files that it finds, points the profile at the copies, and
// drops every other frame. It returns pairs of a copy's folder and what to show in its place.
func (s *server) copySources(p *pprof.Profile, copies string) (shown []string, err error) {
	copied, sources := map[string]string{}, s.findSources(p)
	for _, f := range p.Function {
		name, seen := copied[f.Filename]
		if !seen {
			if content, err := s.Sources.ReadFile(sources[f.Filename]); err == nil {
				// A folder for each keeps two files of one name apart.
				folder := filepath.Join(copies, strconv.Itoa(len(copied))) + string(filepath.Separator)
				name, shown = folder+filepath.Base(sources[f.Filename]), append(shown, folder, "")
				if err := os.Mkdir(folder, 0o700); err != nil {
					return nil, err
				}
				if err := os.WriteFile(name, content, 0o600); err != nil {
					return nil, err
				}
			}
			copied[f.Filename] = name
		}
		f.Filename = name
	}
	for _, l := range p.Location {
		// pprof takes equal addresses for the same code, even in different files.
		l.Address = 0
		l.Line = slices.DeleteFunc(l.Line, func(line pprof.Line) bool { return line.Function.Filename == "" })
	}
	for _, sample := range p.Sample {
		sample.Location = slices.DeleteFunc(slices.Clone(sample.Location), func(l *pprof.Location) bool { return len(l.Line) == 0 })
	}
	return shown, nil
}

// findSources says where under Sources the profile's files are, which may have been compiled somewhere else. A file is
// found by the longest end of its path that exists, and what is cut off is where the sources were then. A bare
// name could be any project's, so it counts only under the one such place that accounts for the most files.
func (s *server) findSources(p *pprof.Profile) map[string]string {
	sources, roots, votes := map[string]string{}, map[string]string{}, map[string]int{}
	for _, f := range p.Function {
		if _, seen := roots[f.Filename]; seen {
			continue
		}
		root, name := s.findSource(f.Filename)
		roots[f.Filename] = root
		if name != "" && !isSystemSource(f.Filename) {
			sources[f.Filename] = name
			votes[root]++
		}
	}
	maps.DeleteFunc(sources, func(compiled, name string) bool {
		for other, n := range votes {
			if name == filepath.Base(name) && other != roots[compiled] && n >= votes[roots[compiled]] {
				return true
			}
		}
		return false
	})
	return sources
}

func isSystemSource(compiled string) bool {
	installed := strings.HasPrefix(compiled, "/usr/include/") || strings.HasPrefix(compiled, "/usr/lib/")
	return installed || describe.Standard("", compiled)
}

// findSource splits a path at the longest end of it that is a file under Sources.
func (s *server) findSource(compiled string) (root, name string) {
	whole := path.Clean("/" + compiled)[1:]
	for rest, more := whole, true; more; _, rest, more = strings.Cut(rest, "/") {
		name, err := filepath.Localize(rest)
		if err != nil {
			continue
		}
		if info, err := s.Sources.Stat(name); err == nil && info.Mode().IsRegular() && info.Size() <= maxSourceSize {
			return strings.TrimSuffix(whole, rest), name
		}
	}
	return "", ""
}

// renamer edits a page, as to hide the folder of the copies. pprof writes a page in one piece.
type renamer struct {
	http.ResponseWriter
	names *strings.Replacer
}

func (r renamer) Write(page []byte) (int, error) {
	_, err := r.names.WriteString(r.ResponseWriter, string(page))
	return len(page), err
}
