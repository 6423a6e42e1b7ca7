package tracee

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// The places of some fields among those that statFields returns.
const (
	parentField  = 1
	startedField = 19
)

func statNumber(pid, field int) (n int) {
	if fields := statFields(pid); field < len(fields) {
		n, _ = strconv.Atoi(fields[field])
	}
	return n
}

// Parent returns the parent of a process, or 0 if the process is gone.
func Parent(pid int) int { return statNumber(pid, parentField) }

// Alive reports whether a process exists and has a thread that has not exited.
func Alive(pid int) bool {
	status, err := ReadStatus(pid)
	return err == nil && !status.ended()
}

// OldestFirst returns processes once each in the order of their starts, which puts parents before their children.
func OldestFirst(pids []int) []int {
	started := map[int]int{}
	for _, pid := range pids {
		started[pid] = statNumber(pid, startedField)
	}
	byAge := func(a, b int) int { return cmp.Or(started[a]-started[b], a-b) }
	return slices.Compact(slices.SortedFunc(slices.Values(pids), byAge))
}

// Children returns the children of some processes. It asks every process for its parent, because
// the kernel's own list of children is optional, and skips entries while others exit.
func Children(parents []int) (children []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && slices.Contains(parents, Parent(pid)) {
			children = append(children, pid)
		}
	}
	return children
}

// ListedChildren returns the kernel's list of the children that one thread has made. That is much quicker than Children.
func ListedChildren(pid, tid int) (children []int) {
	list, _ := os.ReadFile(procPath(pid, fmt.Sprintf("task/%d/children", tid)))
	for field := range strings.FieldsSeq(string(list)) {
		child, _ := strconv.Atoi(field)
		children = append(children, child)
	}
	return children
}

// Cgroup is the directory of a control group.
type Cgroup string

// cgroupMounts are where systemd mounts the hierarchy of its units: in the unified, the hybrid and the legacy layout.
var cgroupMounts = []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd"}

// FindCgroup takes a control group's directory, or its name as /proc/PID/cgroup and systemctl give it.
func FindCgroup(path string) (Cgroup, error) {
	for _, mount := range append([]string{""}, cgroupMounts...) {
		dir := filepath.Join(mount, path)
		has := func(name string) bool {
			_, err := os.Stat(filepath.Join(dir, name))
			return err == nil
		}
		if _, err := os.Stat(filepath.Join(dir, "cgroup.procs")); errors.Is(err, fs.ErrPermission) {
			return "", fmt.Errorf("cannot read the control group %s: %w", dir, fs.ErrPermission)
		} else if err != nil {
			continue
		}
		// Only the root of a version 1 hierarchy has a release agent, and only that of version 2 has no type.
		if has("release_agent") || has("cgroup.controllers") && !has("cgroup.type") {
			return "", fmt.Errorf("the control group %s is the whole machine: name that of a unit or a container", dir)
		}
		return Cgroup(dir), nil
	}
	return "", fmt.Errorf("no such control group: %s; /proc/PID/cgroup names that of a process", path)
}

// Members returns the processes in a control group and in those below it, the oldest first.
// A group that has been removed has none. Those outside ortrace's pid namespace are all 0.
func (c Cgroup) Members() ([]int, error) {
	var pids []int
	err := fs.WalkDir(os.DirFS(string(c)), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "cgroup.procs" {
			var list []byte
			list, err = os.ReadFile(filepath.Join(string(c), path))
			for field := range strings.FieldsSeq(string(list)) {
				pid, _ := strconv.Atoi(field)
				pids = append(pids, pid)
			}
		}
		// A group may be removed at any moment, and one of threads leaves the listing to its parent.
		if errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("cannot read the control group %s: %w", c, err)
		}
		return nil
	})
	return OldestFirst(pids), err
}
