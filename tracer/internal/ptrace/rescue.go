package ptrace

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/ortrace/ortrace/tracer/internal/tracee"
)

// Rescue takes the breakpoints of a tracer that has died out of a process and its descendants.
// The list of them died too, so it looks for a breakpoint wherever code differs from its file.
// It races with the program, and does what it can.
func Rescue(pid int) {
	// The breakpoints of a process that is still traced are some debugger's.
	if status, err := tracee.ReadStatus(pid); err != nil || status.Tracer != 0 {
		return
	}
	rescueCode(pid)
	for _, tid := range tracee.Tasks(pid) {
		for _, child := range tracee.ListedChildren(pid, tid) {
			Rescue(child)
		}
	}
}

func rescueCode(pid int) {
	memory, err := os.OpenFile(procPath(pid, "mem"), os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer memory.Close()
	maps, _ := os.ReadFile(procPath(pid, "maps"))
	for line := range strings.Lines(string(maps)) {
		var start, end, offset int64
		var device string
		var inode uint64
		if _, err := fmt.Sscanf(line, "%x-%x r-xp %x %s %d", &start, &end, &offset, &device, &inode); err != nil {
			continue
		}
		_, path, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		original := readOriginal(procPath(pid, "root/"+path), inode, offset, end-start)
		code := make([]byte, len(original))
		n, _ := memory.ReadAt(code, start)
		for i, size := 0, len(breakpoint); i+size <= n; i += size {
			if was := original[i:][:size]; bytes.Equal(code[i:][:size], breakpoint) && !bytes.Equal(was, breakpoint) {
				_, _ = memory.WriteAt(was, start+int64(i)) // Nothing more could be done.
			}
		}
	}
}

// readOriginal returns a part of a file, or nothing if the path now names another.
func readOriginal(path string, inode uint64, offset, size int64) []byte {
	info, err := os.Stat(path)
	if err != nil || info.Sys().(*syscall.Stat_t).Ino != inode {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	text := make([]byte, size)
	n, _ := file.ReadAt(text, offset)
	return text[:n]
}
