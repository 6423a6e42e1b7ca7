package symbolize

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ortrace/ortrace/symbolize/internal/elfimage"
)

// DebugFile is an ELF file that has symbols or DWARF: a separate debug file, or a binary that was not stripped.
type DebugFile struct {
	Path string
	// BuildID is empty for a file that has none.
	BuildID string
	DWARF   bool
}

func hasNames(m *elfimage.Image) bool {
	return m.Section(".debug_info") != nil || m.Section(".symtab") != nil
}

// DebugFiles lists those in a directory and below it, whatever they are called.
func DebugFiles(dir string) (files []DebugFile, err error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory", dir)
	}
	// The separator makes the walk follow a symbolic link to the directory.
	err = filepath.WalkDir(dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if file, m := openDebugFile("", path, hasNames); m != nil {
			files = append(files, DebugFile{path, m.BuildID(), m.Section(".debug_info") != nil})
			file.Close()
		}
		return nil
	})
	return files, err
}

// OpenBuild returns the names of a binary that is not at hand, or nil. It takes the first of some files that is of
// the build, and else looks by build id: on this machine and, if online, on the debuginfod servers.
// The result answers about names and lines, but may have no code.
func (c *Cache) OpenBuild(buildID, name string, files []string, online bool) *Binary {
	absent := &Binary{path: name, cache: c, roots: []string{""}, online: online}
	matches := func(m *elfimage.Image) bool { return m.BuildID() == buildID && hasNames(m) }
	found := absent.search(buildID, files, matches)
	if found.image == nil {
		return nil
	}
	b, err := newBinary(found.path, found.image)
	if err != nil {
		return nil
	}
	// A file with symbols alone may yet have DWARF elsewhere.
	b.cache, b.roots, b.online = c, absent.roots, online
	return b
}
