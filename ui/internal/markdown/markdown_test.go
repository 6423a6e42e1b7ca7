package markdown

import (
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"

	"github.com/ortrace/ortrace/internal/digests"
	"github.com/ortrace/ortrace/internal/sample"
	"github.com/ortrace/ortrace/ui/digest"
	"github.com/ortrace/ortrace/ui/text"
)

var tag = regexp.MustCompile(`<[^>]*>`)

// render reads Markdown as GitHub does, and returns the tags and the text of the page.
func render(t *testing.T, source string) (tags []string, shown string) {
	t.Helper()
	var b strings.Builder
	if err := goldmark.New(goldmark.WithExtensions(extension.GFM)).Convert([]byte(source), &b); err != nil {
		t.Fatal(err)
	}
	tags = slices.DeleteFunc(tag.FindAllString(b.String(), -1), func(s string) bool { return s == "<code>" || s == "</code>" })
	return tags, html.UnescapeString(tag.ReplaceAllString(b.String(), ""))
}

func write(t *testing.T, d *digest.Digest) string {
	t.Helper()
	var b strings.Builder
	if err := Write(&b, d, digests.Root); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestPage(t *testing.T) {
	page := write(t, digests.Week(t, sample.Plain()))
	for _, want := range []string{
		"## ortrace: 1 error, 2 failures, 1 warning and 1 unreadable trace\n",
		"### error: thread exited into a library that had been unloaded (`code-unloaded`)\n",
		"on `io`: `cache_release` was called (`src/cache.c:2`)\n", "Seen 2 times in 2 of 5 traces:\n\n- `mon`: 1 time, in `app io`\n",
		"Suppress it with `code-unloaded:^libcache.so$`", "### failure: `wed`: `app io`\n\n```text\napp (pid 100) was killed by SIGSEGV",
		"### failure: `thu`: `app io`\n\n```text\napp (pid 100) timed out", "- sat: not a trace",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("no %q in:\n%s", want, page)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	want, _ := render(t, write(t, digests.Week(t, sample.Plain())))
	got, shown := render(t, write(t, digests.Week(t, digests.Names())))
	if !slices.Equal(got, want) || !strings.Contains(shown, digests.Escaped+" was called on "+digests.Escaped) {
		t.Errorf("the tags are\n%s, want\n%s, in:\n%s", got, want, shown)
	}
}

func FuzzProse(f *testing.F) {
	for _, s := range []string{
		digests.Hostile, "1. a", "1) a", "- a", "# a", "> a", "    a", "---", "*a* _b_ ~~c~~", "www.example.com", "a@example.com", "`` a ` b",
		`("a") (b c) "d_e".`, "[a]: b", "a\\", "&lt;", "<!-- a", "$a$", `(") ::a`, "(`a)",
	} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		want := strings.Join(strings.Fields(text.Safe(s)), " ")
		if tags, shown := render(t, prose(s)); want != "" && (strings.Join(tags, "") != "<p></p>" || shown != want+"\n") {
			t.Errorf("%q became %q, which shows as %q with %s", s, prose(s), shown, tags)
		}
	})
}

func TestMentionsAreCode(t *testing.T) {
	if got, want := prose(`ask @someone (about #12), :smile: on thread 2 "io".`), "ask `@someone` (about `#12`), `:smile`: on thread 2 \"io\"."; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
