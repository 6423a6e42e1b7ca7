package diagnose

import (
	"embed"
	"strings"
)

// pages holds the text of each class. The pages under docs/findings are copies, which a test keeps equal.
//
//go:generate go test -run TestDocs -update
//go:embed pages/*.md
var pages embed.FS

// Classes returns the id of every class of finding.
func Classes() []string {
	classes := make([]string, len(rules))
	for i, rule := range rules {
		classes[i] = rule.class
	}
	return classes
}

// Explain returns the page of a class in Markdown: the mechanism, a minimal example and the fixes.
func Explain(class string) (page string, ok bool) {
	text, err := pages.ReadFile("pages/" + class + ".md")
	return string(text), err == nil
}

// Title returns one sentence on what a class means, or nothing for an unknown class.
func Title(class string) string {
	page, _ := Explain(class)
	if paragraphs := strings.SplitN(page, "\n\n", 3); len(paragraphs) > 1 {
		return paragraphs[1]
	}
	return ""
}
