package tracee

import (
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestCgroupsInAMockHierarchy(t *testing.T) {
	dir := t.TempDir()
	// These ids are beyond the kernel's greatest.
	err := os.CopyFS(dir, fstest.MapFS{
		"v1/cgroup.procs": {}, "v1/release_agent": {},
		"v2/cgroup.procs": {}, "v2/cgroup.controllers": {},
		"v2/unit/cgroup.procs": {Data: []byte("5000002\n")}, "v2/unit/cgroup.controllers": {}, "v2/unit/cgroup.type": {},
		"v2/unit/inner/cgroup.procs": {Data: []byte("5000001\n5000002\n")},
	})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"/v1": "whole machine", "/v2": "whole machine", "/v3": "no such"} {
		if _, err := FindCgroup(dir + name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
	unit, err := FindCgroup(dir + "/v2/unit")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := unit.Members(); err != nil || !slices.Equal(got, []int{5000001, 5000002}) {
		t.Errorf("got %v, %v", got, err)
	}
}
