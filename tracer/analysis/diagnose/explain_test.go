package diagnose

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the pages under docs/findings")

func TestEveryClassHasAPage(t *testing.T) {
	for _, class := range Classes() {
		page, ok := Explain(class)
		if !ok || !strings.HasPrefix(page, "# "+class+"\n\n"+Title(class)+"\n") || !strings.HasSuffix(Title(class), ".") {
			t.Errorf("%s does not start with its name and a sentence:\n%s", class, page)
		}
		for _, heading := range []string{"## Mechanism", "## Example", "## Fixes", "## When it is reported"} {
			if !strings.Contains(page, heading) {
				t.Errorf("%s lacks %q", class, heading)
			}
		}
	}
	if entries, _ := pages.ReadDir("pages"); len(entries) != len(Classes()) {
		t.Errorf("%d pages for %d classes", len(entries), len(Classes()))
	}
	for _, class := range []string{"", "no-such-class", "../explain"} {
		if _, ok := Explain(class); ok || Title(class) != "" {
			t.Errorf("%q is explained", class)
		}
	}
}

func TestDocs(t *testing.T) {
	dir := filepath.Join("..", "..", "..", "docs", "findings")
	index, err := os.ReadFile(filepath.Join(dir, "README.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, class := range Classes() {
		page, _ := Explain(class)
		path := filepath.Join(dir, class+".md")
		if *update {
			if err := os.WriteFile(path, []byte(page), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got, _ := os.ReadFile(path); string(got) != page {
			t.Errorf("%s differs from what ortrace explain prints: edit pages/%s.md and run go generate", path, class)
		}
		if row := fmt.Sprintf("| [%s](%s.md) | %s |", class, class, Title(class)); !strings.Contains(string(index), row) {
			t.Errorf("the index lacks the row\n%s", row)
		}
	}
}
