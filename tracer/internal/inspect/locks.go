package inspect

// The parts of a glibc mutex's kind.
const (
	mutexType      = 3
	mutexRecursive = 1
	// mutexOwned marks robust and priority-inheriting mutexes, whose futex is the owner's id.
	mutexOwned = 0x30
	mutexFlags = 0x3f0
	// futexTID is the part of such a futex that holds the id.
	futexTID = 0x3fffffff
)

// kindOffset is where a glibc mutex has its kind, after the futex, the count, the owner and, with 64 bits, the users.
func (p *Process) kindOffset() uint64 { return 8 + p.word }

// MutexOwner returns the thread that holds the mutex, or that writes under the read-write lock, on
// whose futex another waits. The id is in the process's own pid namespace, and the thread may be gone.
// A futex has no type, so the words around it have to look like such a lock.
func (p *Process) MutexOwner(addr uint64) (tid int, ok bool) {
	if p.musl() {
		tid = p.muslOwner(addr)
	} else if tid = p.mutexOwner(addr); tid == 0 {
		tid = p.writer(addr)
	}
	if tid <= 0 || tid > maxTID {
		return 0, false
	}
	return tid, true
}

func (p *Process) mutexOwner(addr uint64) int {
	futex, count, owner, kind := p.intAt(addr), p.intAt(addr+4), p.intAt(addr+8), p.intAt(addr+p.kindOffset())
	users := p.intAt(addr + 12)
	if p.word == 4 {
		users = p.intAt(addr + 16)
	}
	switch {
	case addr%p.word != 0 || kind&^(mutexType|mutexFlags) != 0 || users <= 0 || users > maxTID:
		return 0
	case kind&mutexOwned != 0:
		if futex&futexTID != owner {
			return 0
		}
	case futex != 1 && futex != 2, (kind&mutexType == mutexRecursive) != (count > 0):
		return 0
	}
	return owner
}

// writer returns the writer of a read-write lock of glibc 2.25 or later. Its words are the readers, the writers,
// the readers' futex and the writers' futex, and each waits on its own. The writer's id comes later.
func (p *Process) writer(addr uint64) int {
	const writePhase, writeLocked, waiting = 1, 2, 3
	id := uint64(24)
	if p.word == 4 {
		id = 28
	}
	for _, lock := range []uint64{addr - 8, addr - 12} {
		if lock%p.word != 0 || p.intAt(addr) != waiting {
			continue
		}
		heldByWriter := p.intAt(lock)&(writePhase|writeLocked) == writePhase|writeLocked
		futexesSet := p.intAt(lock+8)|2 == waiting && p.intAt(lock+12)|2 == waiting
		paddingClear := p.intAt(lock+16) == 0 && p.intAt(lock+20) == 0
		if heldByWriter && futexesSet && paddingClear {
			return p.intAt(lock + id)
		}
	}
	return 0
}

// muslOwner reads a mutex whose type is before its futex and whose count of waiters is after it.
// An ordinary one holds EBUSY instead of its owner.
func (p *Process) muslOwner(addr uint64) int {
	const kinds, shared = 15, 128
	kind := p.intAt(addr - 4)
	if kind&kinds == 0 || kind&^(kinds|shared) != 0 || p.intAt(addr) >= 0 || p.intAt(addr+4) <= 0 {
		return 0
	}
	return p.intAt(addr) & futexTID
}
