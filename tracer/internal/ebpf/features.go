package ebpf

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
	"golang.org/x/sys/unix"
)

// Feature is one thing that the back end needs, or does better with.
type Feature struct {
	Name string
	// Detail says what was found, when Err is nil.
	Detail string
	// Err names what is missing and the remedy, in one line.
	Err error
}

// Features reports on privileges, the kernel's version, BTF and the kind of
// uprobe link. The last can only be told with privileges.
func Features() []Feature {
	privileges := checkPrivileges()
	links := Feature{Name: "uprobes", Err: checkUprobes()}
	switch {
	case privileges != nil:
		links.Detail = "present; the kind of link cannot be told without privileges"
	case haveMulti():
		links.Detail = "uprobe_multi links"
	default:
		links.Detail = "perf links, which are slow to place and remove; Linux 6.10 has uprobe_multi"
	}
	return []Feature{
		{"capabilities", "CAP_SYS_ADMIN", privileges},
		{"kernel", "Linux " + release(), checkVersion(release())},
		{"BTF", kernelBTF, checkBTF()},
		links,
	}
}

// SlowLinks reports whether the back end could be used here, but only with perf
// links. Removing them takes seconds for each process that was traced.
func SlowLinks() bool {
	if check() != nil {
		return false
	}
	err := features.HaveBPFLinkUprobeMulti()
	return errors.Is(err, ebpf.ErrNotSupported) || err == nil && !haveMulti()
}

const (
	kernelBTF = "/sys/kernel/btf/vmlinux"
	uprobePMU = "/sys/bus/event_source/devices/uprobe/type"
)

// check finds, without loading anything, the usual reasons why the back end cannot work.
func check() error {
	for _, check := range []func() error{checkPrivileges, func() error { return checkVersion(release()) }, checkBTF, checkUprobes} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

// CAP_BPF with CAP_PERFMON loads the programs, but several kernels refuse uprobes to less than CAP_SYS_ADMIN.
func checkPrivileges() error {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	if err != nil || sets[0].Effective&(1<<unix.CAP_SYS_ADMIN) == 0 {
		return errors.New("no permission for eBPF, which needs CAP_SYS_ADMIN: use sudo, or --backend ptrace")
	}
	return nil
}

func release() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // It fails only on a bad address.
	return unix.ByteSliceToString(name.Release[:])
}

func isBefore(release string, major, minor int) bool {
	var has [2]int
	_, err := fmt.Sscanf(release, "%d.%d", &has[0], &has[1])
	return err == nil && (has[0] < major || has[0] == major && has[1] < minor)
}

func checkVersion(release string) error {
	if !isBefore(release, 6, 1) {
		return nil
	}
	return fmt.Errorf("eBPF needs sleepable uprobe programs with hash maps, which Linux has since 6.1, and this is %s: use --backend ptrace", release)
}

func checkBTF() error {
	if _, err := os.Stat(kernelBTF); err != nil {
		return errors.New("eBPF needs the kernel's BTF in " + kernelBTF + ": mount /sys, use a kernel with CONFIG_DEBUG_INFO_BTF, or use --backend ptrace")
	}
	return nil
}

func checkUprobes() error {
	if _, err := os.Stat(uprobePMU); err != nil {
		return errors.New("eBPF needs uprobes: use a kernel with CONFIG_UPROBE_EVENTS, or --backend ptrace")
	}
	return nil
}

// explainLoad turns a failure to load or attach the programs into one line.
func explainLoad(err error) error {
	var refusal *ebpf.VerifierError
	if errors.Is(err, unix.EPERM) && (!errors.As(err, &refusal) || len(refusal.Log) == 0) {
		return errors.New("no permission for eBPF: a user namespace, a seccomp profile or kernel lockdown forbids it: use a privileged container, or --backend ptrace")
	}
	line, _, _ := strings.Cut(err.Error(), "\n")
	return &loadError{fmt.Sprintf("Linux %s refused the eBPF programs (%s): use --backend ptrace", release(), line), err}
}

type loadError struct {
	text  string
	cause error
}

func (e *loadError) Error() string { return e.text }
func (e *loadError) Unwrap() error { return e.cause }

// haveMulti reports whether uprobe_multi links exist and follow every thread.
// From Linux 6.6 until a fix in 6.10 a link with a pid fired only in the main
// thread. The same fix made a negative pid EINVAL, where the path "/" gave EBADF.
func haveMulti() bool {
	if features.HaveBPFLinkUprobeMulti() != nil {
		return false
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.Kprobe, AttachType: ebpf.AttachTraceUprobeMulti, License: "Dual BSD/GPL",
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
	})
	if err != nil {
		return false
	}
	defer program.Close()
	attr := struct {
		program, _, attachType, _ uint32
		path                      *[2]byte
		offsets                   *uint64
		_, _                      uint64
		count, _                  uint32
		pid                       int32
		_                         uint32
	}{program: uint32(program.FD()), attachType: uint32(ebpf.AttachTraceUprobeMulti), path: &[2]byte{'/'}, offsets: new(uint64), count: 1, pid: -1}
	_, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_LINK_CREATE, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr))
	return errno == unix.EINVAL
}
