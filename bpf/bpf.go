// Package bpf holds ortrace's BPF programs, compiled, and the layouts that they
// share with Go. It is internal to ortrace and may change in any release.
//
// The source is in src, where records.h documents the layouts. After changing it,
// run "go generate ./bpf", which needs clang-14 and llvm-strip-14.
package bpf

//go:generate go run github.com/cilium/ebpf/cmd/bpf2go -cc clang-14 -strip llvm-strip-14 -target amd64,arm64 -type kind -type flag -type source -type want -type header -type word -type totals -type name -type sent -type regs -type text -type listed -type library -type hit -type death -type fetch Raw src/trace.c -- -mcpu=v3 -nostdinc -Wall -Werror
