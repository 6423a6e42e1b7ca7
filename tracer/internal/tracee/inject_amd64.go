package tracee

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

var (
	errDisturbed = errors.New("the thread was killed or stopped meanwhile")
	errExecuted  = errors.New("the thread runs a new program")
)

// redZone is the room below the stack pointer that belongs to the running function.
const redZone = 128

// advance lets a stopped thread run to its next stop, which nobody is shown.
// An interruption left over from a Freeze is passed over unless it is wanted.
func (t *Thread) advance(request int, interruption bool) bool {
	for {
		t.signal = 0
		if t.run(request) != nil {
			return false
		}
		status, ok := t.Process.loop.await(t.TID)
		if !ok {
			return false
		}
		t.arrive(status)
		if event(status) != unix.PTRACE_EVENT_STOP || interruption {
			return true
		}
	}
}

// Step runs one instruction, with no signal but its own fault coming between.
// If it reports false, the thread is in another stop, which the loop shows later.
// As any trap does, a step unblocks SIGTRAP and may reset its handler.
func (t *Thread) Step() bool {
	mask, faults := t.Mask(), Bit(unix.SIGSEGV, unix.SIGBUS, unix.SIGILL, unix.SIGFPE, unix.SIGTRAP)
	t.SetMask(mask | ^faults)
	if !t.advance(unix.PTRACE_SINGLESTEP, false) {
		return false
	}
	t.SetMask(t.Mask()&faults | mask&^faults)
	if t.signal == unix.SIGTRAP && t.stillStopped() && t.Siginfo().Code == trapStep {
		t.Suppress()
		return true
	}
	t.report()
	return false
}

// report has the loop show a status that came instead of the one expected.
func (t *Thread) report() {
	if t.stopped || t.status.Exited() || t.status.Signaled() {
		t.enqueue()
	}
}

// syscall has a stopped thread make a system call, and leaves it as it was.
func (t *Thread) syscall(c call, args ...uint64) error {
	// Leaving a vfork takes as long as the child likes, and a stop that is yet to be shown would be lost.
	e := event(t.status)
	if t.Regs() == nil || e == unix.PTRACE_EVENT_VFORK || e == unix.PTRACE_EVENT_EXIT || t.queued && e != unix.PTRACE_EVENT_STOP {
		return errDisturbed
	}
	at, err := t.Process.findSyscall(t.regs.Cs == compatCS)
	if err != nil {
		return err
	}
	signal, info, mask, listen := t.signal, t.Siginfo(), t.Mask(), t.listen
	stopSeen := false
	toSyscallStop := func() bool {
		for t.advance(unix.PTRACE_SYSCALL, false) {
			if t.signal != unix.SIGSTOP { // It cannot be blocked, and is raised again below.
				return t.signal == unix.SIGTRAP|0x80
			}
			stopSeen = true
		}
		return false
	}
	t.SetMask(^uint64(0))
	// A stop inside a system call is left first, or that call's result would overwrite a register.
	ok := (e == 0 || e == unix.PTRACE_EVENT_STOP || toSyscallStop()) && t.Regs() != nil
	saved := t.regs
	if ok {
		t.regs.Rip, t.regs.Rax, t.regs.Orig_rax = at, uint64(saved.number(c)), ^uint64(0)
		for i, arg := range args {
			*t.regs.syscallArgs()[i] = arg
		}
		t.Changed()
		entered := toSyscallStop()
		ok = entered && toSyscallStop() && t.Regs() != nil
	}
	t.SetMask(mask)
	if stopSeen {
		_ = unix.Tgkill(t.Process.PID, t.TID, unix.SIGSTOP)
	}
	if !ok {
		t.report()
		if event(t.status) == unix.PTRACE_EVENT_EXEC {
			return errExecuted
		}
		return errDisturbed
	}
	result := t.regs.result()
	t.regs = saved
	t.Changed()
	// Only on its way through the signal code does the kernel restart a call that was interrupted.
	if ptrace(unix.PTRACE_INTERRUPT, t.TID, 0, 0) != nil || !t.advance(unix.PTRACE_CONT, true) {
		return errDisturbed
	}
	if event(t.status) != unix.PTRACE_EVENT_STOP {
		t.enqueue()
		return errDisturbed
	}
	t.listened = listen
	if signal != 0 {
		t.Resend(info)
	}
	if result < 0 {
		return unix.Errno(-result)
	}
	return nil
}

// findSyscall finds the bytes of a system-call instruction in the program's code, where the vDSO always has some.
func (p *Process) findSyscall(is32 bool) (uint64, error) {
	if p.syscallAt != 0 {
		return p.syscallAt, nil
	}
	instruction := []byte{0x0f, 0x05}
	if is32 {
		instruction = []byte{0xcd, 0x80}
	}
	maps, err := os.ReadFile(procPath(p.liveTID(), "maps"))
	if err != nil {
		return 0, err
	}
	lines := strings.Split(string(maps), "\n")
	if i := slices.IndexFunc(lines, func(line string) bool { return strings.HasSuffix(line, "[vdso]") }); i >= 0 {
		lines[0], lines[i] = lines[i], lines[0]
	}
	for _, line := range lines {
		var start, end uint64
		var mode string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &mode); err != nil || mode != "r-xp" {
			continue
		}
		code := make([]byte, min(end-start, 1<<20))
		n, _ := p.Memory().ReadAt(code, int64(start))
		if i := bytes.Index(code[:n], instruction); i >= 0 {
			p.syscallAt = start + uint64(i)
			return p.syscallAt, nil
		}
	}
	return 0, errors.New("the program has no system-call instruction")
}

// scratch returns the address of size unused bytes on the stopped thread's stack.
func (t *Thread) scratch(size int) uint64 { return (t.regs.Rsp - redZone - uint64(size)) &^ 15 }

// action reads the process's sigaction for a signal onto the thread's stack.
func (t *Thread) action(signal unix.Signal) (addr uint64, handler, flags uint64, err error) {
	r := t.Regs()
	if r == nil {
		return 0, 0, 0, errDisturbed
	}
	var words [2][8]byte
	addr, size := t.scratch(32), r.Arch().WordSize
	err = t.syscall(sysSigaction, uint64(signal), 0, addr, sigsetSize)
	for i := 0; i < len(words) && err == nil; i++ {
		_, err = t.Process.Memory().ReadAt(words[i][:size], int64(addr)+int64(i*size))
	}
	return addr, binary.LittleEndian.Uint64(words[0][:]), binary.LittleEndian.Uint64(words[1][:]), err
}

// Handler returns the process's handler for a signal, and whether one delivery resets it.
func (t *Thread) Handler(signal unix.Signal) (handler uint64, once bool, err error) {
	_, handler, flags, err := t.action(signal)
	return handler, flags&saResetHand != 0, err
}

// SetHandler sets the process's handler for a signal, and keeps its flags and mask.
func (t *Thread) SetHandler(signal unix.Signal, handler uint64) error {
	addr, _, _, err := t.action(signal)
	if err != nil {
		return err
	}
	word := binary.LittleEndian.AppendUint64(nil, handler)[:t.regs.Arch().WordSize]
	if _, err := t.Process.Memory().WriteAt(word, int64(addr)); err != nil {
		return err
	}
	return t.syscall(sysSigaction, uint64(signal), addr, 0, sigsetSize)
}

// Reexec has a thread in its Exec stop execute path, with the same arguments and
// another environment. After a success the loop shows a second Exec.
func (t *Thread) Reexec(path string, env []string) error {
	r := t.Regs()
	if r == nil {
		return errDisturbed
	}
	word := r.Arch().WordSize
	text := strings.Join(append([]string{path}, env...), "\x00") + "\x00"
	table := (len(env) + 1) * word
	// The kernel has mapped 128 KB of stack below the arguments, and a write from outside does not grow it.
	base := t.scratch(table + len(text))
	block := make([]byte, 0, table+len(text))
	next := base + uint64(table+len(path)+1)
	for _, variable := range env {
		block = binary.LittleEndian.AppendUint64(block, next)[:len(block)+word]
		next += uint64(len(variable) + 1)
	}
	block = append(append(block, make([]byte, word)...), text...)
	if _, err := t.Process.Memory().WriteAt(block, int64(base)); err != nil {
		return err
	}
	if err := t.syscall(sysExecve, base+uint64(table), r.Rsp+uint64(word), base); !errors.Is(err, errExecuted) {
		return err
	}
	return nil
}
