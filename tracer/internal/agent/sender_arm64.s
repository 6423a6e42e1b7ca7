#include "textflag.h"

// noteSender is called by the kernel, with the signal in R0 and its siginfo in R1.
TEXT noteSender<>(SB), NOSPLIT|NOFRAME, $0
	MOVWU	R0, R9
	MOVW	16(R1), R10 // si_pid, which is 0 in a signal from the kernel
	MOVD	$·senders(SB), R11
	MOVW	R10, (R11)(R9<<2)
	MOVD	$·handlers(SB), R11
	MOVD	(R11)(R9<<3), R16
	JMP	(R16)

// func noteSenderAddress() uintptr
TEXT ·noteSenderAddress(SB), NOSPLIT, $0-8
	MOVD	$noteSender<>(SB), R0
	MOVD	R0, ret+0(FP)
	RET
