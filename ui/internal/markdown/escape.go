package markdown

import (
	"strings"
	"unicode"

	"github.com/ortrace/ortrace/ui/text"
)

// prose returns a sentence in which every word that is not plain language is a code span.
// Backslashes would not do: GitHub finds @mentions, #references and addresses after it has removed them.
func prose(s string) string {
	words := strings.FieldsFunc(text.Safe(s), unicode.IsSpace)
	for i, word := range words {
		core := strings.TrimRight(word, ".,;:")
		if inner := strings.TrimRight(strings.TrimLeft(core, `("`), `)"`); !strings.ContainsAny(inner, `()"`) {
			core = inner
		}
		// A number at the start of a line may open a list.
		if plainWord(core) && (i > 0 || !unicode.IsDigit(rune(core[0]))) {
			continue
		}
		if core == "" {
			core = word
		}
		words[i] = strings.Replace(word, core, code(core), 1)
	}
	return strings.Join(words, " ")
}

func plainWord(word string) bool {
	number := strings.Trim(word, "0123456789.,") == ""
	for i, r := range word {
		joiner := i > 0 && (number || r == '-' || r == '\'')
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && !joiner {
			return false
		}
	}
	return word != ""
}

// code returns a code span.
func code(s string) string {
	s = text.Safe(s)
	if strings.TrimSpace(s) == "" {
		return `""`
	}
	ticks := fence(s, 1)
	// A reader drops one space from each end if both have one.
	if strings.ContainsAny(s[:1]+s[len(s)-1:], "` ") {
		s = " " + s + " "
	}
	return ticks + s + ticks
}

// block returns lines that are already safe to print as a code block.
func block(lines string) string {
	ticks := fence(lines, 3)
	return ticks + "text\n" + strings.TrimRight(lines, "\n") + "\n" + ticks
}

// fence returns a run of backticks that is longer than any in s.
func fence(s string, least int) string {
	run := 0
	for _, r := range s {
		run++
		if r != '`' {
			run = 0
		}
		least = max(least, run+1)
	}
	return strings.Repeat("`", least)
}
