package probe

import (
	_ "embed" // For the names of the slots.
	"fmt"
	"strings"
)

// onnxSlots lists the members of the OrtApi table in order, after a version that is sure to have them.
// A new version only appends to the table.
//
//go:embed onnxruntime_slots.txt
var onnxSlots string

var onnxLifecycles = []lifecycle{
	{api: "CreateEnv", object: "Env", out: 2, owner: none},
	{api: "CreateEnvWithCustomLogger", object: "Env", out: 4, owner: none},
	{api: "CreateEnvWithGlobalThreadPools", object: "Env", out: 3, owner: none},
	{api: "CreateEnvWithCustomLoggerAndGlobalThreadPools", object: "Env", out: 5, owner: none},
	{api: "CreateEnvWithOptions", object: "Env", out: 1, owner: none},
	{api: "ReleaseEnv", object: "Env", release: true},
	{api: "CreateSession", object: "session", out: 3},
	{api: "CreateSessionFromArray", object: "session", out: 4},
	{api: "CreateSessionWithPrepackedWeightsContainer", object: "session", out: 4},
	{api: "CreateSessionFromArrayWithPrepackedWeightsContainer", object: "session", out: 5},
	{api: "ReleaseSession", object: "session", release: true},
}

// onnxRuntime reads ONNX Runtime's API table from the file. OrtGetApiBase returns a pair
// of functions: GetApi, which returns the table, and GetVersionString.
func (f *finder) onnxRuntime() {
	entry, ok := f.binary.Exported("OrtGetApiBase")
	if !ok && f.binary.Soname() == "" {
		entry, ok = f.binary.Lookup("OrtGetApiBase")
	}
	if !ok {
		return
	}
	for _, base := range f.returnedPointers(entry.Addr) {
		var minor int
		if _, err := fmt.Sscanf(f.returnedText(f.binary.Pointer(base+uint64(f.word))), "1.%d", &minor); err != nil {
			continue
		}
		for _, table := range f.returnedPointers(f.binary.Pointer(base)) {
			if addrs := f.onnxTable(table, minor); addrs["ReleaseSession"] != 0 {
				f.lifecycles("ONNX Runtime", onnxLifecycles, addrs)
				return
			}
		}
	}
	f.missing("ONNX Runtime's API table was not found, so its Env and sessions are not recorded")
}

// onnxTable names the table's functions and returns their addresses. A linker may fold
// functions with the same code into one, and that gets none of their names.
func (f *finder) onnxTable(table uint64, minor int) map[string]uint64 {
	addrs, users := map[string]uint64{}, map[uint64]int{}
	for name := range strings.FieldsSeq(onnxSlots) {
		var since int
		if name[0] == '1' {
			_, _ = fmt.Sscanf(name, "1.%d", &since)
			if since > minor {
				break
			}
			continue
		}
		addr := f.binary.Pointer(table)
		if !f.code().IsCode(addr) {
			break
		}
		addrs[name], table = addr, table+uint64(f.word)
		users[addr]++
	}
	for name, addr := range addrs {
		if users[addr] == 1 {
			f.name(addr, "OrtApis::"+name)
		}
	}
	return addrs
}
