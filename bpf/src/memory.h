// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Reads of the traced program's memory from a probe. They may wait for a page,
// so none is made while a record is reserved: that would block the whole ring.
#pragma once
#include "kernel.h"

// read_word returns 0 where the program itself would fault.
GLOBAL u64 read_word(u64 addr, u32 size)
{
	u64 word = 0;
	if (size == 4)
		bpf_copy_from_user(&word, 4, (u32)addr);
	else
		bpf_copy_from_user(&word, 8, addr);
	return word;
}

// page_in prepares for a read that cannot wait.
INLINE void page_in(u64 addr, u32 length)
{
	read_word(addr & -8, 8);
	read_word((addr + length - 1) & -8, 8);
}
