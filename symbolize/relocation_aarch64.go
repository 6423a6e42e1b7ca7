package symbolize

import (
	"debug/elf"

	"github.com/ortrace/ortrace/symbolize/arch"
)

func init() {
	relocKinds[arch.ARM64] = map[uint64]RelocKind{
		uint64(elf.R_AARCH64_RELATIVE): Relative, uint64(elf.R_AARCH64_ABS64): Address,
		uint64(elf.R_AARCH64_GLOB_DAT): Address, uint64(elf.R_AARCH64_JUMP_SLOT): JumpSlot,
		uint64(elf.R_AARCH64_COPY): Copy, uint64(elf.R_AARCH64_IRELATIVE): IRelative,
		uint64(elf.R_AARCH64_TLS_DTPMOD64): TLSModule, uint64(elf.R_AARCH64_TLS_DTPREL64): TLSOffset,
		uint64(elf.R_AARCH64_TLS_TPREL64): TLSPointerOffset, uint64(elf.R_AARCH64_TLSDESC): TLSDesc,
	}
}
