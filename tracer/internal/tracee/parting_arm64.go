package tracee

// wrapperEnds are what follows the system call in a wrapper of libc's or Go's: a return, or a test for an error.
var wrapperEnds = [][]byte{{0xc0, 0x03, 0x5f, 0xd6}, {0x1f, 0x04, 0x40, 0xb1}, {0x1f, 0xfc, 0x3f, 0xb1}}

// leaveTransfer lets the call return what it has transferred so far. Code that added up the parts
// would need a register to return by, and a system call here leaves all but one as they were.
func (t *Thread) leaveTransfer(*unfinished) {}

// recallCall has nothing to take back, since no tracer leaves a transfer behind.
func (t *Thread) recallCall() {}
