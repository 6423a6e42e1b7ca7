# Shapes of code that libcs built with other compilers and flags have.
	.macro function name
	.globl \name
	.type \name, @function
\name:	.cfi_startproc
	.endm
	.macro end
	.cfi_endproc
	.endm
	.text

# Instructions that x86asm does not know, then a call of the first argument's second word.
function modern
	endbr64
	rdsspq %rax
	vpxor %xmm0, %xmm0, %xmm0
	vmovdqu %ymm0, 8(%rsi,%r9,4)
	vmovdqu8 %zmm16, 4096(%rsi)
	vpshufd $1, %xmm0, %xmm1
	vzeroupper
	mov 8(%rdi), %r11
	rorx $17, %r11, %r10
	call *%r10
	ret
end

# The pointer moves on before the call, and the callee spends a while on the stack.
function advancing
	push %rbx
	sub $16, %rsp
	lea table(%rip), %rbx
1:	mov (%rbx), %rax
	mov %rax, 8(%rsp)
	add $16, %rbx
	call modern@PLT
	call *8(%rsp)
	test %eax, %eax
	jne 1b
	add $16, %rsp
	pop %rbx
	ret
end

# The call is in a case of a switch.
function switched
	lea table(%rip), %rdx
	movslq (%rdx,%rsi,4), %rax
	add %rdx, %rax
	jmp *%rax
	ret
	call *(%rdi)
	ret
end

# It fails with 22, or with what a callee returns, and all paths share one return.
function failing
	push %rbx
	test %rdi, %rdi
	je 3f
	call modern@PLT
	mov %eax, %ebx
	test %eax, %eax
	jne 2f
	call modern@PLT
1:	mov %ebx, %eax
	pop %rbx
	ret
2:	call modern@PLT
	jmp 1b
3:	mov $22, %ebx
	jmp 1b
end

# A loop starts at the second instruction.
function looping
	xor %eax, %eax
1:	add $1, %eax
	.rept 20
	add %eax, %edx
	.endr
	cmp %eax, %edi
	jne 1b
	ret
end

	.data
	.globl exported_table
exported_table:
table:	.quad 0
	.section .note.GNU-stack, "", @progbits
