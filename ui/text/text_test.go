package text

import (
	"strings"
	"testing"
)

func TestText(t *testing.T) {
	for _, c := range [][2]string{
		{Safe("plain \"naïve\" 線 \\"), "plain \"naïve\" 線 \\"},
		{Safe("\x1b[2J\r\n\u009b\u202e\x7f\xff\u2028"), `\x1b[2J\r\n\u009b\u202e\x7f\xff\u2028`},
		{strings.Join(Wrap("aa bb  cc dddddddd e", 5), "|"), "aa bb|cc|dddddddd|e"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
