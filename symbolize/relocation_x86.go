package symbolize

import (
	"debug/elf"

	"github.com/ortrace/ortrace/symbolize/arch"
)

func init() {
	relocKinds[arch.AMD64] = map[uint64]RelocKind{
		uint64(elf.R_X86_64_RELATIVE): Relative, uint64(elf.R_X86_64_64): Address,
		uint64(elf.R_X86_64_GLOB_DAT): Address, uint64(elf.R_X86_64_JMP_SLOT): JumpSlot,
		uint64(elf.R_X86_64_COPY): Copy, uint64(elf.R_X86_64_IRELATIVE): IRelative,
		uint64(elf.R_X86_64_DTPMOD64): TLSModule, uint64(elf.R_X86_64_DTPOFF64): TLSOffset,
		uint64(elf.R_X86_64_TPOFF64): TLSPointerOffset, uint64(elf.R_X86_64_TLSDESC): TLSDesc,
	}
	relocKinds[arch.I386] = map[uint64]RelocKind{
		uint64(elf.R_386_RELATIVE): Relative, uint64(elf.R_386_32): Address,
		uint64(elf.R_386_GLOB_DAT): Address, uint64(elf.R_386_JMP_SLOT): JumpSlot,
		uint64(elf.R_386_COPY): Copy, uint64(elf.R_386_IRELATIVE): IRelative,
		uint64(elf.R_386_TLS_DTPMOD32): TLSModule, uint64(elf.R_386_TLS_DTPOFF32): TLSOffset,
		uint64(elf.R_386_TLS_TPOFF): TLSPointerOffset, uint64(elf.R_386_TLS_DESC): TLSDesc,
	}
}
