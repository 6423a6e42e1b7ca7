#include "textflag.h"

// start does for arm64 what the file for amd64 explains.
TEXT main·start(SB), NOSPLIT|NOFRAME, $0
again:
	MOVD	$-100, R0 // AT_FDCWD
	MOVD	$null<>(SB), R1
	MOVD	$0x80002, R2 // O_RDWR | O_CLOEXEC
	MOVD	$56, R8 // openat
	SVC
	CMP	$2, R0
	BLS	again
	MOVD	$57, R8 // close
	SVC
	JMP	_rt0_arm64_linux(SB)

DATA null<>(SB)/9, $"/dev/null"
GLOBL null<>(SB), RODATA, $10
