package tracee

// This file knows which system calls lose something when they are interrupted, and how to ask for the rest.

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"golang.org/x/sys/unix"
)

var (
	sysRead      = call{unix.SYS_READ, 3}
	sysReadv     = call{unix.SYS_READV, 145}
	sysRecvfrom  = call{unix.SYS_RECVFROM, 371}
	sysRecvmsg   = call{unix.SYS_RECVMSG, 372}
	sysRecvmmsg  = call{unix.SYS_RECVMMSG, 337}
	sysAccept    = call{unix.SYS_ACCEPT, absent}
	sysAccept4   = call{unix.SYS_ACCEPT4, 364}
	sysWrite     = call{unix.SYS_WRITE, 4}
	sysWritev    = call{unix.SYS_WRITEV, 146}
	sysSendto    = call{unix.SYS_SENDTO, 369}
	sysSendmsg   = call{unix.SYS_SENDMSG, 370}
	sysSendmmsg  = call{unix.SYS_SENDMMSG, 345}
	sysSendfile  = call{unix.SYS_SENDFILE, 239}
	sysConnect   = call{unix.SYS_CONNECT, 362}
	sysGetrandom = call{unix.SYS_GETRANDOM, 355}
	// sysPgetevents is restarted by the kernel, but with its whole time-out.
	sysPgetevents = call{unix.SYS_IO_PGETEVENTS, absent}

	receiving = []call{sysRead, sysReadv, sysRecvfrom, sysRecvmsg, sysRecvmmsg, sysAccept, sysAccept4}
	sending   = []call{sysWrite, sysWritev, sysSendto, sysSendmsg, sysSendmmsg, sysSendfile, sysConnect}
)

// timedCall is a call with a relative time-out in its argument arg.
type timedCall struct {
	call
	arg int
	// field is the size of each half of the timespec that the argument points to, or 0 for a number of milliseconds.
	field int
}

var timedCalls = []timedCall{
	{sysEpollWait, 3, 0},
	{call{unix.SYS_EPOLL_PWAIT, 319}, 3, 0},
	{call{unix.SYS_EPOLL_PWAIT2, 441}, 3, 8},
	{sysSigtimedwait64, 2, 8},
	{sysSigtimedwait, 2, 4},
	{call{unix.SYS_SEMTIMEDOP, 420}, 3, 8},
	{call{unix.SYS_IO_GETEVENTS, absent}, 4, 8},
	{sysPgetevents, 4, 8},
}

func (r *Regs) timed() *timedCall {
	if i := slices.IndexFunc(timedCalls, func(c timedCall) bool { return r.in(c.call) }); i >= 0 {
		return &timedCalls[i]
	}
	return nil
}

func (r *Regs) mayTimeOut() bool { return r.timed() != nil || r.in(receiving...) || r.in(sending...) }

func (r *Regs) arg(i int) uint64 { return r.Word(*r.syscallArgs()[i]) }

// examine returns the call that the registers show as interrupted, or nil.
func (t *Thread) examine(r *Regs) *unfinished {
	result := r.result()
	// Close has let go of its descriptor by the time that it is interrupted.
	failed := result == -int64(unix.EINTR) && !r.in(sysClose) || result == eRestartNoHand && r.in(sysPgetevents)
	if !failed && result <= 0 {
		return nil
	}
	c := &unfinished{regs: *r, done: max(result, 0), total: t.length(r), start: t.arrived - int64(t.Slept)}
	c.limit = t.timeLimit(r)
	if !failed && c.done >= c.total {
		return nil
	}
	if !r.in(sysGetrandom) && (r.in(receiving...) || r.in(sending...)) {
		t.examineFile(c)
	}
	if !failed && c.total == 0 {
		return nil
	}
	return c
}

// length returns how much a call transfers if it is of a kind that waits for all of it, and otherwise 0.
func (t *Thread) length(r *Regs) (total int64) {
	const most = 0x7ffff000 // MAX_RW_COUNT
	waitsForAll := func(flags uint64) bool {
		return flags&(unix.MSG_WAITALL|unix.MSG_PEEK|unix.MSG_OOB|unix.MSG_TRUNC) == unix.MSG_WAITALL
	}
	var pieces []uint64
	switch {
	case r.in(sysWrite, sysSendto, sysRead), r.in(sysRecvfrom) && waitsForAll(r.arg(3)):
		return int64(min(r.arg(2), most))
	case r.in(sysGetrandom):
		return int64(min(r.arg(1), most))
	case r.in(sysSendfile):
		return int64(min(r.arg(3), most))
	case r.in(sysWritev, sysSendmsg), r.in(sysRecvmsg) && waitsForAll(r.arg(2)):
		pieces = t.pieces(r)
	}
	for piece := range slices.Chunk(pieces, 2) {
		total += int64(piece[1])
	}
	return min(total, most)
}

// The words of struct msghdr.
const (
	msgIov = 2 + iota
	msgIovlen
	msgControl
	msgControllen
	msgFlags
	msgWords
)

// pieces returns the address and the length of each iovec of a call.
func (t *Thread) pieces(r *Regs) []uint64 {
	const maxIovecs = 1024
	vector, count := r.arg(1), r.arg(2)
	if !r.in(sysWritev) {
		header := t.words(r.arg(1), msgWords, r.Arch().WordSize)
		// The room for ancillary data is no longer known, and what comes later would be lost.
		if header == nil || r.in(sysRecvmsg) && header[msgControl] != 0 {
			return nil
		}
		vector, count = header[msgIov], header[msgIovlen]
	}
	return t.words(vector, 2*int(min(count, maxIovecs)), r.Arch().WordSize)
}

func (t *Thread) words(addr uint64, count, size int) []uint64 {
	raw := make([]byte, count*size)
	if count == 0 || !t.Load(raw, addr) {
		return nil
	}
	words := make([]uint64, count)
	for i := range words {
		var word [8]byte
		copy(word[:], raw[i*size:][:size])
		words[i] = binary.LittleEndian.Uint64(word[:])
	}
	return words
}

// examineFile clears the total of a call whose file gives short counts of its own accord, and
// finds a socket's time-out.
func (t *Thread) examineFile(c *unfinished) {
	const memoryDevices, terminals, consoles, firstPty, lastPty = 1, 4, 5, 136, 143
	r := &c.regs
	fd := int(int32(r.arg(0)))
	path := procPath(t.TID, "fd/"+strconv.Itoa(fd))
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat) // A file that cannot be seen is of no kind.
	kind, major := stat.Mode&unix.S_IFMT, unix.Major(stat.Rdev)
	whole := false
	switch kind {
	case unix.S_IFIFO:
		whole = r.in(sysWrite, sysWritev)
	case unix.S_IFCHR:
		isTerminal := major == terminals || major == consoles || major >= firstPty && major <= lastPty
		whole = major == memoryDevices || isTerminal && r.in(sysWrite, sysWritev)
	case unix.S_IFSOCK:
		whole = t.examineSocket(c, fd, path) && !r.in(sysRead)
	}
	if !whole {
		c.total = 0
	}
}

// examineSocket reports whether a socket is a stream that is in good order.
func (t *Thread) examineSocket(c *unfinished, fd int, path string) bool {
	socket, err := t.Process.borrow(fd)
	if err != nil {
		// Containers refuse that without CAP_SYS_PTRACE. The protocol's name still tells a stream.
		var name [32]byte
		_, _ = unix.Getxattr(path, "system.sockprotoname", name[:])
		protocol := unix.ByteSliceToString(name[:])
		return strings.HasPrefix(protocol, "TCP") || protocol == "UNIX-STREAM"
	}
	defer unix.Close(socket)
	option, broken := unix.SO_RCVTIMEO, int16(unix.POLLERR)
	if c.regs.in(sending...) {
		option, broken = unix.SO_SNDTIMEO, unix.POLLERR|unix.POLLHUP
	}
	if limit, err := unix.GetsockoptTimeval(socket, unix.SOL_SOCKET, option); err == nil {
		c.patience, c.expiry = time.Duration(limit.Nano()), unix.EAGAIN
	}
	if domain, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN); c.regs.in(sysConnect) && domain != unix.AF_UNIX {
		c.expiry = unix.EINPROGRESS
	}
	// A further part would use up the error that the program's next call is to get.
	state := []unix.PollFd{{Fd: int32(socket)}}
	_, _ = unix.Poll(state, 0)
	kind, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE)
	return kind == unix.SOCK_STREAM && state[0].Revents&broken == 0
}

// borrow returns a copy of one of the process's descriptors.
func (p *Process) borrow(fd int) (int, error) {
	pidfd, err := unix.PidfdOpen(p.PID, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(pidfd)
	return unix.PidfdGetfd(pidfd, fd, 0)
}

// request is the rest of a call in the making. What its arguments point to goes below the red zone.
type request struct {
	thread *Thread
	Regs
	// free is the end of the unused stack.
	free   uint64
	failed bool
}

func (q *request) set(arg int, value uint64) { *q.syscallArgs()[arg] = value }

// push puts words on the unused stack, and returns their address.
func (q *request) push(size int, words ...uint64) uint64 {
	var raw []byte
	for _, word := range words {
		raw = binary.LittleEndian.AppendUint64(raw, word)[:len(raw)+size]
	}
	q.free = (q.free - uint64(len(raw))) &^ 7
	q.failed = q.failed || len(raw) == 0 || !q.thread.Store(raw, q.free)
	return q.free
}

// askForRest sets the registers so that the kernel restarts the call for what is left. It returns the
// end of the unused stack.
func (t *Thread) askForRest(c *unfinished) (free uint64, ok bool) {
	q := &request{thread: t, Regs: c.regs, free: c.regs.SP() - redZone}
	if c.done > 0 {
		q.skipBytes(uint64(c.done))
	} else if c.limit > 0 {
		q.skipTime(c.regs.timed(), c.limit, time.Duration(backend.Now()-c.start))
	}
	if q.failed && c.done > 0 {
		return 0, false
	}
	if !q.failed {
		t.regs = q.Regs
	}
	t.regs.setResult(eRestartNoHand)
	t.Changed()
	return q.free, true
}

// timeLimit returns the time-out among a call's arguments, or 0 if it has none that could run out.
func (t *Thread) timeLimit(r *Regs) time.Duration {
	const aYear = 365 * 24 * 60 * 60
	timed := r.timed()
	if timed == nil {
		return 0
	}
	if timed.field == 0 {
		return time.Duration(max(int32(r.arg(timed.arg)), 0)) * time.Millisecond
	}
	span := t.words(r.arg(timed.arg), 2, timed.field)
	if span == nil || span[0] >= aYear {
		return 0
	}
	return time.Duration(span[0])*time.Second + time.Duration(uint32(span[1]))
}

func (q *request) skipTime(timed *timedCall, limit, spent time.Duration) {
	if timed.field == 0 {
		q.set(timed.arg, uint64(max(limit.Milliseconds()-spent.Milliseconds(), 0)))
		return
	}
	left := max(limit-spent, 0)
	q.set(timed.arg, q.push(timed.field, uint64(left/time.Second), uint64(left%time.Second)))
}

func (q *request) skipBytes(done uint64) {
	r := &q.Regs
	switch {
	case r.in(sysGetrandom):
		q.set(0, q.arg(0)+done)
		q.set(1, q.arg(1)-done)
	case r.in(sysSendfile):
		q.set(3, q.arg(3)-done)
	case r.in(sysWritev):
		vector, count := q.skipPieces(done)
		q.set(1, vector)
		q.set(2, count)
	case r.in(sysSendmsg, sysRecvmsg):
		size := r.Arch().WordSize
		header := q.thread.words(q.arg(1), msgWords, size)
		if header == nil {
			q.failed = true
			return
		}
		header[msgIov], header[msgIovlen] = q.skipPieces(done)
		header[msgControl], header[msgControllen] = 0, 0 // It went with the first part.
		q.set(1, q.push(size, header...))
	default:
		q.set(1, q.arg(1)+done)
		q.set(2, q.arg(2)-done)
	}
}

// skipPieces makes a vector of what follows the first bytes of the call's own.
func (q *request) skipPieces(done uint64) (vector, count uint64) {
	// This takes less of the stack than a signal's frame does.
	const maxPieces = 64
	pieces := q.thread.pieces(&q.Regs)
	for len(pieces) > 0 && pieces[1] <= done {
		done, pieces = done-pieces[1], pieces[2:]
	}
	if len(pieces) > 0 {
		pieces[0], pieces[1] = pieces[0]+done, pieces[1]-done
	}
	pieces = pieces[:min(len(pieces), 2*maxPieces)]
	return q.push(q.Arch().WordSize, pieces...), uint64(len(pieces) / 2)
}
