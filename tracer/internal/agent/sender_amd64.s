#include "textflag.h"

// noteSender is called by the kernel, with the signal in DI and its siginfo in SI.
TEXT noteSender<>(SB), NOSPLIT|NOFRAME, $0
	MOVL	DI, CX
	MOVL	16(SI), AX // si_pid, which is 0 in a signal from the kernel
	LEAQ	·senders(SB), R11
	MOVL	AX, (R11)(CX*4)
	LEAQ	·handlers(SB), R11
	MOVQ	(R11)(CX*8), R11
	JMP	R11

// func noteSenderAddress() uintptr
TEXT ·noteSenderAddress(SB), NOSPLIT, $0-8
	LEAQ	noteSender<>(SB), AX
	MOVQ	AX, ret+0(FP)
	RET
