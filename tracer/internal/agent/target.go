package agent

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/record"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
)

// rescanEvery is how often a control group is searched for processes that were put there from outside.
const rescanEvery = time.Second

// target is the running processes that an attach or a snapshot is for.
type target struct {
	Target
	// roots are those that were named or are in the control group, the oldest first.
	roots  []int
	cgroup tracee.Cgroup
	// own are ortrace's two processes, which may well be among the target's descendants.
	own []int
	// tried holds the processes that were joined or could not be.
	tried map[int]bool

	join     func(pid int) error
	roster   *backend.Roster
	recorder *record.Recorder
}

// findTarget refuses a target that cannot be traced, as far as /proc tells.
func findTarget(wanted Target, client int) (*target, error) {
	t := &target{Target: wanted, own: []int{client, os.Getpid()}, tried: map[int]bool{}}
	if wanted.Cgroup != "" {
		return t, t.findMembers()
	}
	for _, pid := range wanted.PIDs {
		if err := tracee.Check(pid); err != nil {
			return nil, err
		}
	}
	t.roots = tracee.OldestFirst(wanted.PIDs)
	return t, nil
}

func (t *target) findMembers() (err error) {
	if t.cgroup, err = tracee.FindCgroup(t.Cgroup); err != nil {
		return err
	}
	members, err := t.cgroup.Members()
	if err != nil {
		return err
	}
	if slices.Contains(members, 0) {
		return fmt.Errorf("the control group %s has processes outside this pid namespace: run ortrace on the host", t.cgroup)
	}
	t.roots = slices.DeleteFunc(members, t.isOwn)
	if len(t.roots) == 0 {
		return fmt.Errorf("the control group %s has no process to trace", t.cgroup)
	}
	return nil
}

func (t *target) isOwn(pid int) bool { return slices.Contains(t.own, pid) }

// isFollowed reports whether the back end has a process, or holds it and is about to hear of its birth.
func (t *target) isFollowed(pid int) bool {
	status, _ := tracee.ReadStatus(pid)
	tracer, _ := tracee.ReadStatus(status.Tracer)
	return tracer.PID == os.Getpid() || t.roster.Has(pid)
}

// joinAll joins the roots and then their descendants. Each generation is listed only after its parents are
// followed, so that a child is either listed or seen being born. It fails if a process that was named does.
func (t *target) joinAll() error {
	if t.cgroup != "" {
		return t.joinMembers()
	}
	for _, pid := range t.roots {
		t.tried[pid] = true
		if err := t.join(pid); err != nil {
			return err
		}
	}
	for generation := t.roots; len(generation) > 0 && !t.NoChildren; {
		generation = t.joinNew(tracee.Children(generation))
	}
	return nil
}

func (t *target) joinMembers() error {
	// The oldest is the service itself. Without it there is little point in the others.
	t.tried[t.roots[0]] = true
	if err := t.join(t.roots[0]); err != nil {
		return err
	}
	t.joinNew(t.roots)
	t.rescan()
	return nil
}

// rescan joins the newcomers to a control group.
func (t *target) rescan() {
	members, _ := t.cgroup.Members() // It could be read at the start.
	for pid := range t.tried {
		if !slices.Contains(members, pid) {
			delete(t.tried, pid)
		}
	}
	t.joinNew(members)
}

// joinNew returns the processes that it has tried to join. One that cannot be traced costs a gap.
func (t *target) joinNew(pids []int) (tried []int) {
	for _, pid := range pids {
		known := t.tried[pid] || t.isOwn(pid) || t.isFollowed(pid)
		t.tried[pid] = true
		if known {
			continue
		}
		tried = append(tried, pid)
		err := tracee.Check(pid)
		if err == nil {
			err = t.join(pid)
		}
		if err != nil && !errors.Is(err, tracee.ErrExited) && tracee.Alive(pid) {
			t.recorder.Untraced(pid, fmt.Sprintf("%s is not traced: %v", describe(pid), err))
		}
	}
	return tried
}

func describe(pid int) string {
	status, _ := tracee.ReadStatus(pid)
	return fmt.Sprintf("%s (pid %d)", status.Name, pid)
}

// survivors returns the traced processes that are alive and whose parents are not traced.
func survivors(roster *backend.Roster) []int {
	return slices.DeleteFunc(roster.PIDs(), func(pid int) bool {
		return !tracee.Alive(pid) || roster.Has(tracee.Parent(pid))
	})
}

// describeSurvivors is the note for processes that are let go because the one that they came from has ended.
func describeSurvivors(pids []int) string {
	const listed = 3
	if len(pids) == 0 {
		return ""
	}
	var names []string
	for _, pid := range pids[:min(len(pids), listed)] {
		names = append(names, describe(pid))
	}
	if len(pids) > listed {
		names = append(names, fmt.Sprintf("%d more", len(pids)-listed))
	}
	return fmt.Sprintf("the program ended and left %s running, as one that daemonises does; --wait-all traces to the end",
		strings.Join(names, ", "))
}
