package record

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// The entries of the auxiliary vector that say where the kernel put things.
const (
	auxInterpreter = 7
	auxEntry       = 9
	auxVDSO        = 33
)

// procfs reads /proc/PID. The process may be gone at any moment, so most of its
// methods answer with nothing rather than with an error.
type procfs struct {
	pid int
	// heir stands in for a leader that has exited, through which /proc shows no memory and no files.
	heir int
	mem  *os.File
}

func newProcfs(pid int) procfs {
	p := procfs{pid: pid}
	if _, err := os.Readlink(p.path("exe")); err != nil {
		if tids := tracee.Tasks(p.pid); len(tids) > 1 {
			p.heir = tids[1]
		}
	}
	return p
}

func (p *procfs) path(name string) string {
	id := p.pid
	if p.heir != 0 && !strings.HasPrefix(name, "task") {
		id = p.heir
	}
	return "/proc/" + strconv.Itoa(id) + "/" + name
}

func (p *procfs) read(name string) string {
	data, _ := os.ReadFile(p.path(name))
	return string(data)
}

// linkTarget returns the path that one of /proc's links stands for, even if the file has been deleted.
func linkTarget(link string) string {
	path, _ := os.Readlink(link)
	return strings.TrimSuffix(path, " (deleted)")
}

// Command returns the command line of a process.
func Command(pid int) []string {
	line := new(newProcfs(pid)).read("cmdline")
	if line == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(line, "\x00"), "\x00")
}

func (p *procfs) threadName(tid int) string {
	return strings.TrimSuffix(p.read(fmt.Sprintf("task/%d/comm", tid)), "\n")
}

// taskState returns a thread's scheduler state, and false if it has exited.
func (p *procfs) taskState(tid int) (trace.State, bool) {
	stat := p.read(fmt.Sprintf("task/%d/stat", tid))
	// The state follows the name, which may itself hold parentheses.
	switch rest := stat[strings.LastIndexByte(stat, ')')+1:]; {
	case len(rest) < 2 || rest[1] == 'Z' || rest[1] == 'X':
		return 0, false
	case rest[1] == 'R':
		return trace.OnCPU, true
	case rest[1] == 'T':
		return trace.Stopped, true
	}
	return trace.Blocked, true
}

// outerTIDs maps the ids that the process sees to ours. It is nil when they are the same.
func (p *procfs) outerTIDs() map[int]int {
	if p.innerTID(p.pid) == p.pid {
		return nil
	}
	outer := map[int]int{}
	for _, tid := range tracee.Tasks(p.pid) {
		outer[p.innerTID(tid)] = tid
	}
	return outer
}

func (p *procfs) innerTID(tid int) int {
	for line := range strings.Lines(p.read(fmt.Sprintf("task/%d/status", tid))) {
		if ids := strings.Fields(line); len(ids) > 1 && ids[0] == "NSpid:" {
			tid, _ = strconv.Atoi(ids[len(ids)-1])
		}
	}
	return tid
}

// signalMasks returns the signals that can be read from each signalfd.
func (p *procfs) signalMasks() map[int32]uint64 {
	masks := map[int32]uint64{}
	fds, _ := os.ReadDir(p.path("fd"))
	for _, fd := range fds {
		if linkTarget(p.path("fd/"+fd.Name())) != "anon_inode:[signalfd]" {
			continue
		}
		_, mask, _ := strings.Cut(p.read("fdinfo/"+fd.Name()), "sigmask:")
		number, _ := strconv.ParseInt(fd.Name(), 10, 32)
		masks[int32(number)], _ = strconv.ParseUint(strings.TrimSpace(mask), 16, 64)
	}
	return masks
}

func (p *procfs) auxv(wordSize int) (map[uint64]uint64, error) {
	data, err := os.ReadFile(p.path("auxv"))
	aux := map[uint64]uint64{}
	for ; len(data) >= 2*wordSize && word(data, wordSize) != 0; data = data[2*wordSize:] {
		aux[word(data, wordSize)] = word(data[wordSize:], wordSize)
	}
	return aux, err
}

func word(data []byte, size int) uint64 {
	if size == 4 {
		return uint64(binary.LittleEndian.Uint32(data))
	}
	return binary.LittleEndian.Uint64(data)
}

// memory reads the process by address, whether or not it is held.
func (p *procfs) memory() io.ReaderAt {
	if p.mem == nil {
		mem, err := os.Open(p.path("mem"))
		if err != nil {
			return bytes.NewReader(nil)
		}
		p.mem = mem
	}
	return p.mem
}

func (p *procfs) closeMemory() {
	if p.mem != nil {
		p.mem.Close()
		p.mem = nil
	}
}

// mapping is a line of /proc/PID/maps.
type mapping struct {
	start, end uint64
	path       string
}

func (p *procfs) mappingAt(addr uint64) (mapping, bool) {
	for line := range strings.Lines(p.read("maps")) {
		var m mapping
		if _, err := fmt.Sscanf(line, "%x-%x", &m.start, &m.end); err != nil || addr < m.start || addr >= m.end {
			continue
		}
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 6); len(fields) == 6 {
			m.path = strings.TrimSuffix(strings.TrimLeft(fields[5], " "), " (deleted)")
		}
		return m, true
	}
	return mapping{}, false
}

// generatedCode returns the start and end of each executable mapping that has no file, as a JIT compiler makes.
func (p *procfs) generatedCode() [][2]uint64 {
	var ranges [][2]uint64
	for line := range strings.Lines(p.read("maps")) {
		var start, end uint64
		var access string
		_, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &access)
		hasFile := strings.Contains(line, " /")
		if err == nil && strings.Contains(access, "x") && !hasFile {
			ranges = append(ranges, [2]uint64{start, end})
		}
	}
	return ranges
}

// rootID tells one view of the file system from another.
type rootID struct{ namespace, device, inode uint64 }

func rootIDOf(proc string) (rootID, bool) {
	var namespace, root unix.Stat_t
	if unix.Stat(proc+"/ns/mnt", &namespace) != nil || unix.Stat(proc+"/root", &root) != nil {
		return rootID{}, false
	}
	return rootID{namespace.Ino, root.Dev, root.Ino}, true
}

// rootOf returns a path to a process's root directory that stays valid after the
// process has ended, or "" if that directory is ours.
func (r *Recorder) rootOf(pid int) string {
	proc := "/proc/" + strconv.Itoa(pid)
	id, ok := rootIDOf(proc)
	if ours, _ := rootIDOf("/proc/self"); !ok || id == ours {
		return ""
	}
	if r.roots[id] == nil {
		dir, err := os.Open(proc + "/root")
		if err != nil {
			return proc + "/root"
		}
		r.roots[id] = dir
	}
	return pathOf(r.roots[id])
}

func pathOf(dir *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", dir.Fd()) }

// releaseRoots closes the root directories of containers that have no traced process left.
func (r *Recorder) releaseRoots() {
	used := map[string]bool{}
	for _, p := range r.processes {
		used[p.root] = true
	}
	for id, dir := range r.roots {
		if !used[pathOf(dir)] {
			dir.Close()
			delete(r.roots, id)
		}
	}
}
