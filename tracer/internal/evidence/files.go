package evidence

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
)

// files tells from /proc what a process's descriptors are, and who can make them ready. It touches none of them.
type files struct {
	dir string
	// These tables are read when they are first needed.
	maps    func() [][]string
	ends    func() map[string]os.FileMode
	sockets func() map[string]socketKind
	// relatives has the ends of the processes that may share a pipe with this one, by their ids.
	relatives func() map[int]map[string]os.FileMode
	// budget bounds the descriptors that are looked up in all.
	budget int
}

type socketKind uint8

const (
	connection socketKind = iota
	listener
	datagram
	// unnamed is a connected Unix socket without an address.
	unnamed
)

func newFiles(pid int) *files {
	f := &files{dir: fmt.Sprintf("/proc/%d/", pid), budget: 16 * maxDescriptors}
	f.ends = sync.OnceValue(func() map[string]os.FileMode { return readEnds(pid) })
	f.relatives = sync.OnceValue(func() map[int]map[string]os.FileMode { return endsOfRelatives(pid) })
	f.sockets = sync.OnceValue(f.readSockets)
	f.maps = sync.OnceValue(func() [][]string { return f.table("maps") })
	return f
}

// shared reports an address in memory that another process may have mapped too.
func (f *files) shared(addr uint64) bool {
	return slices.ContainsFunc(f.maps(), func(row []string) bool {
		if len(row) < 2 || !strings.HasSuffix(row[1], "s") {
			return false
		}
		var start, end uint64
		_, err := fmt.Sscanf(row[0], "%x-%x", &start, &end)
		return err == nil && start <= addr && addr < end
	})
}

// sources returns one source for each kind among the descriptors.
func (f *files) sources(descriptors []int, writing bool) []trace.Source {
	var found []trace.Source
	for i := 0; i < len(descriptors); i++ {
		fd := descriptors[i]
		f.budget--
		if i >= maxDescriptors || f.budget < 0 {
			return append(found, trace.Source{Name: "file", Feeder: trace.FedByPeer, Descriptor: fd})
		}
		target, _ := os.Readlink(f.dir + "fd/" + strconv.Itoa(fd))
		if target == "anon_inode:[eventpoll]" {
			descriptors = append(descriptors, f.watchedBy(fd)...)
			continue
		}
		source := trace.Source{Descriptor: fd}
		source.Name, source.Feeder = f.describe(fd, target, writing)
		if strings.HasPrefix(target, "pipe:") && source.Feeder != trace.FedBySelf {
			source.Peers = f.peers(target, writing)
		}
		alike := func(s trace.Source) bool { return s.Name == source.Name && s.Feeder == source.Feeder }
		if source.Name != "" && !slices.ContainsFunc(found, alike) {
			found = append(found, source)
		}
	}
	return found
}

// otherEnd returns the mode of the descriptors that could end a read or a write on a pipe.
func otherEnd(writing bool) os.FileMode {
	const readable, writable = 0o400, 0o200
	if writing {
		return readable
	}
	return writable
}

func (f *files) peers(pipe string, writing bool) (pids []int) {
	for pid, ends := range f.relatives() {
		if ends[pipe]&otherEnd(writing) != 0 {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

// endsOfRelatives reads the ends of a process's parent and grandparent,
// between which a shell may stand, and of their children.
func endsOfRelatives(pid int) map[int]map[string]os.FileMode {
	const maxRelatives = 64
	var relatives []int
	for range 2 {
		pid = tracee.Parent(pid)
		if pid <= 1 {
			break
		}
		relatives = append(relatives, pid)
	}
	// The kernel's list may skip a child, which only leaves a peer unknown.
	for _, parent := range slices.Clone(relatives) {
		relatives = append(relatives, tracee.ListedChildren(parent, parent)...)
	}
	ends := map[int]map[string]os.FileMode{}
	for _, relative := range relatives[:min(len(relatives), maxRelatives)] {
		ends[relative] = readEnds(relative)
	}
	return ends
}

// describe names the file that a descriptor's link leads to. It gives no name to one that will never be ready.
func (f *files) describe(fd int, target string, writing bool) (string, trace.Feeder) {
	kind, inode, _ := strings.Cut(strings.TrimSuffix(target, "]"), ":[")
	switch {
	case kind == "pipe" && f.ends()[target]&otherEnd(writing) != 0:
		return "pipe", trace.FedBySelf
	case fd == 0 && !writing:
		return "standard input", trace.FedByStranger
	case kind == "pipe":
		return "pipe", trace.FedByPeer
	case kind == "socket":
		return f.describeSocket(inode)
	case target == "anon_inode:[eventfd]":
		return "eventfd", trace.FedBySelf
	case target == "anon_inode:[signalfd]", target == "anon_inode:inotify":
		return strings.Trim(strings.TrimPrefix(target, "anon_inode:"), "[]"), trace.FedByStranger
	case target == "anon_inode:[timerfd]" && f.expiresSoon(fd):
		return "timer", trace.FedByPeer
	case target == "anon_inode:[timerfd]":
		return "", trace.FedBySelf
	}
	return "file", trace.FedByPeer
}

func (f *files) describeSocket(inode string) (string, trace.Feeder) {
	// The two ends of a socketpair are made one after the other.
	number, _ := strconv.Atoi(inode)
	holdsTwin := func(n int) bool {
		return f.sockets()[strconv.Itoa(n)] == unnamed && f.ends()[fmt.Sprintf("socket:[%d]", n)] != 0
	}
	switch kind := f.sockets()[inode]; {
	case kind == listener:
		return "listening socket", trace.FedByStranger
	case kind == datagram:
		return "datagram socket", trace.FedByStranger
	case kind == unnamed && (holdsTwin(number-1) || holdsTwin(number+1)):
		return "socket pair", trace.FedBySelf
	}
	return "connection", trace.FedByPeer
}

// watchedBy returns the descriptors in an epoll file.
func (f *files) watchedBy(epoll int) []int {
	var watched []int
	for _, row := range f.table("fdinfo/" + strconv.Itoa(epoll)) {
		if len(row) > 1 && row[0] == "tfd:" {
			fd, _ := strconv.Atoi(row[1])
			watched = append(watched, fd)
		}
	}
	return watched
}

// expiresSoon reports an armed timer. An idle event loop keeps one set minutes ahead, as Asio
// does, and that does not count.
func (f *files) expiresSoon(fd int) bool {
	const soon = 120
	for _, row := range f.table("fdinfo/" + strconv.Itoa(fd)) {
		var seconds, nanoseconds int
		if _, err := fmt.Sscanf(strings.Join(row, ""), "it_value:(%d,%d)", &seconds, &nanoseconds); err == nil {
			return seconds+nanoseconds > 0 && seconds < soon
		}
	}
	return true
}

// readEnds returns the ways in which a process has each file open, as the mode of a descriptor's link shows them.
func readEnds(pid int) map[string]os.FileMode {
	const maxOpen = 4096
	ends := map[string]os.FileMode{}
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries[:min(len(entries), maxOpen)] {
		target, _ := os.Readlink(dir + entry.Name())
		if info, err := entry.Info(); err == nil {
			ends[target] |= info.Mode().Perm()
		}
	}
	return ends
}

// readSockets returns the kinds of the sockets in the process's network namespace, by inode.
func (f *files) readSockets() map[string]socketKind {
	const tcpListen, udpUnconnected, unixListening = "0A", "07", "00010000"
	sockets := map[string]socketKind{}
	for _, name := range []string{"tcp", "tcp6", "udp", "udp6"} {
		for _, row := range f.table("net/" + name) {
			const state, inode = 3, 9
			switch {
			case len(row) <= inode:
			case row[state] == tcpListen:
				sockets[row[inode]] = listener
			case row[state] == udpUnconnected && strings.HasPrefix(name, "udp"):
				sockets[row[inode]] = datagram
			}
		}
	}
	for _, row := range f.table("net/unix") {
		const flags, inode, path = 3, 6, 7
		switch {
		case len(row) <= inode:
		case row[flags] == unixListening:
			sockets[row[inode]] = listener
		case len(row) <= path:
			sockets[row[inode]] = unnamed
		}
	}
	return sockets
}

// table returns the words of each line of a file, or of as much of it as is worth the time.
func (f *files) table(name string) [][]string {
	const maxSize = 1 << 20
	file, err := os.Open(f.dir + name)
	if err != nil {
		return nil
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxSize))
	var rows [][]string
	for line := range strings.Lines(string(text)) {
		rows = append(rows, strings.Fields(line))
	}
	return rows
}
