package trace

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

var addGolden = flag.String("golden", "", "store every kind of event as testdata/NAME.ortrace, which must not exist")

// named is an event with its type's name, as a golden trace's listing has it.
type named struct {
	Type  string
	Event any
}

func list(events []Event) []byte {
	var out []byte
	for _, e := range events {
		line, _ := json.Marshal(named{reflect.TypeOf(e).Elem().Name(), e})
		out = append(append(out, line...), '\n')
	}
	return out
}

// covers reports whether got has all of want. It may have more fields, which later releases added.
func covers(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		got, _ := got.(map[string]any)
		for name, value := range want {
			if field, ok := got[name]; !ok || !covers(field, value) {
				return false
			}
		}
		return true
	case []any:
		got, _ := got.([]any)
		for i := range want {
			if len(got) != len(want) || !covers(got[i], want[i]) {
				return false
			}
		}
		return true
	}
	return got == want
}

// The files in testdata were written by released versions. They are never changed or removed.
func TestGoldenTracesOpenWhole(t *testing.T) {
	if *addGolden != "" {
		writeGolden(t, filepath.Join("testdata", *addGolden))
	}
	paths, _ := filepath.Glob("testdata/*.ortrace")
	if _, err := os.Stat(fmt.Sprintf("testdata/v%d.ortrace", formatVersion)); err != nil {
		t.Errorf("the current format needs a golden trace: %v", err)
	}
	for _, path := range paths {
		file, _ := os.ReadFile(path)
		events, err := decode(file)
		listing, _ := os.ReadFile(strings.TrimSuffix(path, ".ortrace") + ".jsonl")
		got, want := strings.Split(string(list(events)), "\n"), strings.Split(string(listing), "\n")
		if err != nil || len(got) != len(want) {
			t.Fatalf("%s: %d events, want %d (%v)", path, len(got)-1, len(want)-1, err)
		}
		parse := func(line string) (v any) {
			decoder := json.NewDecoder(strings.NewReader(line))
			decoder.UseNumber()
			if err := decoder.Decode(&v); err != nil {
				t.Fatal(err)
			}
			return v
		}
		for i := range events {
			if !covers(parse(got[i]), parse(want[i])) {
				t.Errorf("%s: event %d is\n%s\nwant\n%s", path, i, got[i], want[i])
			}
		}
	}
}

func writeGolden(t *testing.T, base string) {
	if _, err := os.Stat(base + ".ortrace"); err == nil {
		t.Fatalf("%s.ortrace exists", base)
	}
	events := randomEvents(1, 3)
	for suffix, content := range map[string][]byte{".ortrace": encode(t, events...), ".jsonl": list(events)} {
		if err := os.WriteFile(base+suffix, content, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
