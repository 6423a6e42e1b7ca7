package symbolize

import (
	"bytes"
	"encoding/hex"
	"hash/crc32"
	"io"
	"os"
	"path"

	"github.com/ulikunitz/xz"

	"github.com/ortrace/ortrace/symbolize/internal/cursor"
	"github.com/ortrace/ortrace/symbolize/internal/debuginfo"
	"github.com/ortrace/ortrace/symbolize/internal/elfimage"
)

const (
	debugDir         = "/usr/lib/debug"
	maxMiniDebugInfo = 256 << 20
)

// debugFile is a separate file of symbols and DWARF. Its image is nil if none was found.
type debugFile struct {
	path  string
	image *elfimage.Image
}

// findDebugFile looks where gdb does: by build id, by .gnu_debuglink, then on debuginfod servers.
func (b *Binary) findDebugFile() debugFile {
	c := cursor.Cursor{Data: b.image.Section(".gnu_debuglink").Data()}
	name := string(c.CString())
	c.Bytes(-uint64(c.Pos) % 4)
	checksum := uint32(c.Uint(4))
	var paths []string
	if dir := path.Dir(b.path); !c.Failed {
		paths = []string{path.Join(dir, name), path.Join(dir, ".debug", name), path.Join(debugDir, dir, name)}
	}
	return b.search(b.buildID, paths, func(m *elfimage.Image) bool {
		if !hasNames(m) {
			return false
		}
		if id := m.BuildID(); id != "" && b.buildID != "" {
			return id == b.buildID
		}
		sum := crc32.NewIEEE()
		_, err := io.Copy(sum, io.NewSectionReader(m, 0, int64(m.Size())))
		return err == nil && !c.Failed && sum.Sum32() == checksum
	})
}

// findSupplement returns the file that dwz made of what several debug files share.
func (b *Binary) findSupplement(of debugFile) *elfimage.Image {
	c := cursor.Cursor{Data: of.image.Section(".gnu_debugaltlink").Data()}
	name := string(c.CString())
	id := hex.EncodeToString(c.Data[c.Pos:])
	idOf := (*elfimage.Image).BuildID
	if id == "" {
		name, id = readDebugSup(of.image)
		idOf = func(m *elfimage.Image) string {
			_, checksum := readDebugSup(m)
			return checksum
		}
	}
	if name == "" {
		return nil
	}
	if !path.IsAbs(name) {
		name = path.Join(path.Dir(of.path), name)
	}
	return b.search(id, []string{name}, func(m *elfimage.Image) bool { return idOf(m) == id }).image
}

// readDebugSup reads DWARF 5's link to a supplement. The supplement has one too, with no name and the same checksum.
func readDebugSup(m *elfimage.Image) (name, checksum string) {
	c := cursor.Cursor{Data: m.Section(".debug_sup").Data()}
	c.Bytes(3) // the version, and whether this is the supplement
	name = string(c.CString())
	return name, hex.EncodeToString(c.Bytes(c.ULEB()))
}

// Online returns the binary as it is with the help of the debuginfod servers, and starts to download what it lacks.
// The methods of the result wait for that. Those of b never wait for a server.
func (b *Binary) Online() *Binary {
	if b.cache == nil || b.online || !b.cache.debuginfod.HasServers() {
		return b
	}
	return b.onlineTwin()
}

func (b *Binary) newOnlineTwin() *Binary {
	twin, _ := newBinary(b.path, b.image) // It worked for b.
	twin.cache, twin.roots, twin.file, twin.info = b.cache, b.roots, b.file, b.info
	twin.online = true
	if b.image.Section(".debug_info") == nil {
		go twin.debugFile()
	}
	return twin
}

func (b *Binary) search(buildID string, paths []string, matches func(*elfimage.Image) bool) debugFile {
	if b.cache == nil {
		return debugFile{}
	}
	if len(buildID) > 2 {
		paths = append([]string{path.Join(debugDir, ".build-id", buildID[:2], buildID[2:]+".debug")}, paths...)
	}
	for _, root := range b.roots {
		for _, name := range paths {
			if file, m := openDebugFile(root, name, matches); m != nil {
				b.cache.keep(file)
				return debugFile{name, m}
			}
		}
	}
	name, ok := b.cache.debuginfod.Cached(buildID)
	if b.online {
		name, ok = b.cache.debuginfod.Fetch(buildID, path.Base(b.path), func(name string) bool {
			file, m := openDebugFile("", name, matches)
			return m != nil && file.Close() == nil
		})
	}
	if ok {
		if file, m := openDebugFile("", name, matches); m != nil {
			b.cache.keep(file)
			return debugFile{name, m}
		}
	}
	return debugFile{}
}

func openDebugFile(root, name string, matches func(*elfimage.Image) bool) (*os.File, *elfimage.Image) {
	file, err := openIn(root, name)
	if err != nil {
		return nil, nil
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		if m, err := elfimage.Open(file, info, worthCopying(name, info)); err == nil && matches(m) {
			return file, m
		}
	}
	file.Close()
	return nil, nil
}

func (b *Binary) openDWARF() *debuginfo.Info {
	file := debugFile{b.path, b.image}
	if b.image.Section(".debug_info") == nil {
		file = b.debugFile()
	}
	return debuginfo.New(file.image, func() *elfimage.Image { return b.findSupplement(file) })
}

// externalSymbols returns the .symtab that stripping took away, from the debug
// file or from the MiniDebugInfo that Fedora and its relatives embed.
func (b *Binary) externalSymbols() symbolTable {
	if m := b.debugFile().image; m != nil {
		return readSymtab(m)
	}
	if packed := b.image.Section(".gnu_debugdata").Data(); packed != nil {
		if r, err := xz.NewReader(bytes.NewReader(packed)); err == nil {
			data, err := io.ReadAll(io.LimitReader(r, maxMiniDebugInfo))
			if m, parseErr := elfimage.Parse(data); err == nil && parseErr == nil {
				return readSymtab(m)
			}
		}
	}
	return symbolTable{image: b.image}
}
