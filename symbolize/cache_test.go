//go:build linux

package symbolize

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"weak"

	"github.com/ortrace/ortrace/internal/fixture"
)

func TestCacheKeepsOnlyWhatIsUsedOrRecent(t *testing.T) {
	content, err := os.ReadFile(fixture.Workload(t, "handlers.c"))
	if err != nil {
		t.Fatal(err)
	}
	cache, dir := NewCache(Options{}), t.TempDir()
	defer cache.Close()
	open := func(i int) *Binary {
		path := filepath.Join(dir, fmt.Sprint(i))
		if _, err := os.Stat(path); err != nil {
			if err := os.WriteFile(path, content, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		b, err := cache.Open("", path)
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
	used, unused := open(0), weak.Make(open(1))
	var latest weak.Pointer[Binary]
	for i := range keepRecent {
		latest = weak.Make(open(2 + i))
	}
	runtime.GC()
	if unused.Value() != nil || latest.Value() == nil || open(0) != used {
		t.Errorf("kept: an unused binary %v, the latest %v, one in use %v", unused.Value() != nil, latest.Value() != nil, open(0) == used)
	}
}
