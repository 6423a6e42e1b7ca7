package tracee

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Status is what /proc says about a thread.
type Status struct {
	Name string
	// State is the letter that ps shows.
	State               byte
	PID, Parent, Tracer int
	Threads             int
	// UIDs are the real, effective and saved user ids.
	UIDs [3]int
	// GID is the effective group id.
	GID int
	// NoNewPrivs reports that no exec can give the thread privileges.
	NoNewPrivs bool
	// Ignored, Caught and Blocked are sets of signals, as by Bit.
	Ignored, Caught, Blocked uint64
	// Init marks the first process of a pid namespace, and Nested any in a namespace below that of /proc.
	Init, Nested bool
	capabilities uint64
}

func procPath(tid int, name string) string { return "/proc/" + strconv.Itoa(tid) + "/" + name }

// Tasks lists the threads that the kernel has for a process, traced or not. One that is gone has none.
func Tasks(pid int) (tids []int) {
	entries, _ := os.ReadDir(procPath(pid, "task"))
	for _, entry := range entries {
		tid, _ := strconv.Atoi(entry.Name())
		tids = append(tids, tid)
	}
	return tids
}

// ReadStatus reads the status of any thread.
func ReadStatus(tid int) (s Status, err error) {
	// An exec by another thread gives that one the leader's id. A file that was opened just before
	// shows the old leader's end or fails, so an end is believed only if it is still there in a new file.
	const looks = 8
	for range looks {
		if s, err = readStatus(tid); err == nil && s.Threads > 0 && !s.ended() {
			break
		}
	}
	return s, err
}

// ended reports the last remains of a process.
func (s Status) ended() bool { return (s.State == 'Z' || s.State == 'X') && s.Threads <= 1 }

func readStatus(tid int) (Status, error) {
	var s Status
	text, err := os.ReadFile(procPath(tid, "status"))
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":\t")
		switch key {
		case "Name":
			s.Name = value
		case "State":
			s.State = value[0]
		case "Tgid":
			s.PID, _ = strconv.Atoi(value)
		case "PPid":
			s.Parent, _ = strconv.Atoi(value)
		case "TracerPid":
			s.Tracer, _ = strconv.Atoi(value)
		case "Threads":
			s.Threads, _ = strconv.Atoi(value)
		case "NStgid":
			s.Init = value == "1" || strings.HasSuffix(value, "\t1")
			s.Nested = strings.Contains(value, "\t")
		case "Uid":
			for i, id := range strings.Fields(value)[:len(s.UIDs)] {
				s.UIDs[i], _ = strconv.Atoi(id)
			}
		case "Gid":
			s.GID, _ = strconv.Atoi(strings.Fields(value)[1])
		case "NoNewPrivs":
			s.NoNewPrivs = value == "1"
		case "SigIgn":
			s.Ignored, _ = strconv.ParseUint(value, 16, 64)
		case "SigBlk":
			s.Blocked, _ = strconv.ParseUint(value, 16, 64)
		case "SigCgt":
			s.Caught, _ = strconv.ParseUint(value, 16, 64)
		case "CapEff":
			s.capabilities, _ = strconv.ParseUint(value, 16, 64)
		}
	}
	return s, err
}

// MayTrace reports whether the thread has CAP_SYS_PTRACE.
func (s Status) MayTrace() bool { return s.capabilities&(1<<unix.CAP_SYS_PTRACE) != 0 }

// MayTraceAnyone reports whether ortrace has CAP_SYS_PTRACE.
func MayTraceAnyone() bool {
	self, _ := ReadStatus(os.Getpid())
	return self.MayTrace()
}
