package layout

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// processors gives the names of the files that may know each processor, and the words that show such knowledge.
var processors = []struct{ files, words *regexp.Regexp }{
	{
		regexp.MustCompile(`(^|_)(x86|amd64)[_.]`),
		regexp.MustCompile(`x86asm|\b(AMD64|I386)\b|` +
			`(?i:\b(orig_)?[re]([abcd]x|[sd]i|[sbi]p|flags)\b)|\bR1[0-5]\b|[FG]s_base`),
	},
	{
		regexp.MustCompile(`(^|_)(aarch64|arm64)[_.]`),
		regexp.MustCompile(`\bARM64\b|\b[xX](1[6-9]|2[0-9]|30)\b|Pstate|(?i:tpidr)`),
	},
}

// Comments may speak of any processor. Code and strings may not.
func TestOnlyItsOwnFilesKnowAProcessor(t *testing.T) {
	found := make([]bool, len(processors))
	err := fs.WalkDir(os.DirFS("../.."), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if slices.Contains([]string{"testdata", "node_modules", ".git"}, entry.Name()) && entry.IsDir() {
			return fs.SkipDir
		}
		if _, ok := groupOf(path.Dir(name)); !ok || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		code, err := withoutComments("../../" + name)
		for i, p := range processors {
			word := p.words.FindString(code)
			if word != "" && !p.files.MatchString(entry.Name()) {
				t.Errorf("%s has %s, which belongs in a file named after its processor", name, word)
			}
			found[i] = found[i] || word != ""
		}
		return err
	})
	if err != nil || slices.Contains(found, false) {
		t.Errorf("the processors' own files were not read: %v", err)
	}
}

func withoutComments(name string) (string, error) {
	source, err := os.ReadFile(name)
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile(name, -1, len(source)), source, nil, 0)
	var words []string
	for _, kind, word := s.Scan(); kind != token.EOF; _, kind, word = s.Scan() {
		words = append(words, word)
	}
	return strings.Join(words, " "), err
}
