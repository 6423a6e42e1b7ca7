#include "textflag.h"

// start is the program's entry, if it is linked with -E=main.start. Go's runtime opens /dev/null on a standard
// stream that is closed, and leaves no sign of it. This does so first, but with close-on-exec, so that
// the stream is closed again for the command.
TEXT main·start(SB), NOSPLIT|NOFRAME, $0
again:
	MOVL	$2, AX // open
	LEAQ	null<>(SB), DI
	MOVL	$0x80002, SI // O_RDWR | O_CLOEXEC
	SYSCALL
	CMPQ	AX, $2
	JLS	again
	MOVQ	AX, DI
	MOVL	$3, AX // close
	SYSCALL
	JMP	_rt0_amd64_linux(SB)

DATA null<>(SB)/9, $"/dev/null"
GLOBL null<>(SB), RODATA, $10
