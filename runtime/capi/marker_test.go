//go:build linux && cgo

package capi

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ortrace/ortrace/internal/fixture"
)

var markers = []string{
	"env_create", "env_destroy", "env_release",
	"pool_create", "pool_destroy", "pool_release", "pool_worker",
	"session_create", "session_destroy", "session_release",
	"thread_attach", "thread_detach",
}

// checkMarkerNotes has binutils read the notes of a stripped copy.
func checkMarkerNotes(t *testing.T, library string) {
	stripped := filepath.Join(t.TempDir(), "stripped.so")
	fixture.Run(t, fixture.Need(t, "strip"), "-o", stripped, library)
	notes := fixture.Run(t, fixture.Need(t, "readelf"), "--notes", stripped)
	site := regexp.MustCompile(`Provider: ortrace\s+Name: (\w+)\s+Location: .* Semaphore: 0x0+\s+Arguments:(?: 8@%?\w+){3}\n`)
	var got []string
	for _, m := range site.FindAllStringSubmatch(notes, -1) {
		got = append(got, m[1])
	}
	slices.Sort(got)
	if !slices.Equal(got, markers) {
		t.Errorf("markers = %q, want %q in\n%s", got, markers, notes)
	}
}

// checkMarkersFire has gdb print each marker's thread, id, owner and caller.
func checkMarkersFire(t *testing.T, prefix string) {
	gdb := fixture.Need(t, "gdb")
	script := "break main\nrun\n"
	for _, m := range markers {
		script += fmt.Sprintf(`break -probe-stap ortrace:%s
commands
silent
printf "marker %[1]s %%d %%d %%d ", $_thread == 1, $_probe_arg0, $_probe_arg1
info symbol $_probe_arg2
continue
end
`, m)
	}
	path := filepath.Join(t.TempDir(), "script.gdb")
	if err := os.WriteFile(path, []byte(script+"continue\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	out := runHost(t, gdb, "-batch", "-nx", "-x", path, fixture.RuntimeHost(t, prefix, "lives.c"))

	// Objects are lettered in order of appearance. The two threads run side by side.
	var onMain, onWorker []string
	names := map[string]string{"0": "-"}
	for _, m := range regexp.MustCompile(`marker (\w+) (\d) (\d+) (\d+) (\w+)`).FindAllStringSubmatch(out, -1) {
		if names[m[3]] == "" {
			names[m[3]] = string(rune('A' + len(names) - 1))
		}
		line := strings.TrimSuffix(strings.Join([]string{m[1], names[m[3]], names[m[4]], m[5]}, " "), " No")
		if m[2] == "1" {
			onMain = append(onMain, line)
		} else {
			onWorker = append(onWorker, line)
		}
	}
	want := []string{
		"env_create A - main", "pool_create B A main", "pool_release B A main", "pool_destroy B A main",
		"env_release A - main", "env_destroy A - main",

		"env_create C - main", "env_create C - main", "session_create D C main", "pool_create E D main",
		"env_release C - main", "session_release D C main", "pool_release E D main", "pool_destroy E D main",
		"session_destroy D C main", "session_release D C main",
		"env_release C - main", "env_destroy C - main", "env_release C - main",

		"thread_attach F -", "pool_worker E D", "thread_detach F -",
	}
	if diff := cmp.Diff(want, append(onMain, onWorker...)); diff != "" {
		t.Errorf("markers (-want +got):\n%s\n%s", diff, out)
	}
}
