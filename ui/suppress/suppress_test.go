package suppress

import (
	"slices"
	"strings"
	"testing"

	encoding "golang.org/x/text/encoding/unicode"

	"github.com/ortrace/ortrace/tracer/trace"
)

func finding(parties ...string) trace.Finding {
	return trace.Finding{
		Class: "static-order", Fingerprint: "0123abcd", Parties: parties, Command: []string{"/bin/server", "--verbose"},
		Evidence: []trace.Step{{}, {Stack: &trace.Stack{Locations: []*trace.Location{nil, {
			Module: &trace.Module{Path: "/lib/liblog.so.2"},
			Frames: []trace.Frame{{Function: "(anonymous namespace)::flush::{lambda()#1}", File: "/src/vendor/sink.cc"}},
		}}}}},
	}
}

func parse(t *testing.T, content string) *List {
	t.Helper()
	l := new(List)
	if err := l.Parse("f", strings.NewReader(content)); err != nil {
		t.Fatalf("%q: %v", content, err)
	}
	return l
}

func TestPatterns(t *testing.T) {
	for line, want := range map[string]bool{
		"static-order:Logger": true, "static-order:logger": false, "key-leak:Logger": false, "*:Logger": true,
		"static-order:*": true, "static-order:Log*~L": true, "static-order:~L*Log*Log": false,
		"static-order:^Logger::~Logger$": true, "static-order:^Logger$": false, "static-order:^~Logger": false,
		"static-order:::~Logger$": true, "*:::~Logger$": true, "static-order:^Logger*Logger$": true, "static-order:^Logger::~Logger*r$": false,
		"static-order:^liblog.so": true, "static-order:/vendor/": true, "static-order:^sink.cc$": true,
		"static-order:^server$": true, "static-order:verbose": false,
		"static-order:^flush::{lambda()#1}$": true, "static-order:{lambda()#2}": false, "static-order:Logger # see #2": true,
		"static-order:0123abcd": true, "static-order:abc": false, "# static-order:Logger": false, "crash:*": false,
	} {
		if got := len(parse(t, line).Filter([]trace.Finding{finding("Logger::~Logger")})) == 0; got != want {
			t.Errorf("%q matches: %v, want %v", line, got, want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "static-order:Logger\n# known\nkey-leak:libold.so\n"
	utf16, err := encoding.UTF16(encoding.LittleEndian, encoding.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"clean": clean, "UTF-16": utf16, "BOM": "\ufeff" + clean, "no last newline": strings.TrimSpace(clean),
		"CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "CR": strings.ReplaceAll(clean, "\n", "\r"),
		"spaces":      " static-order :\tLogger\u00a0\n  # known\n\tkey-leak: libold.so  \n",
		"blank lines": "static-order:Logger\n \t\nkey-leak:libold.so\n\n\n",
		"case":        "Static-Order:Logger\n\nKEY-LEAK:libold.so",
		"joined":      "static-order:Logger\n# caf\xe9\n\ufeffkey-leak:libold.so",
	} {
		l := parse(t, content)
		kept := l.Filter([]trace.Finding{finding("Logger"), finding("Pool")})
		if len(kept) != 1 || kept[0].Parties[0] != "Pool" || !slices.Equal(l.Unused(), []string{"f:3: key-leak:libold.so"}) {
			t.Errorf("%s: kept %d findings, and left %q unused", name, len(kept), l.Unused())
		}
	}
}

func TestBadLines(t *testing.T) {
	for content, want := range map[string]string{
		"key-leak:a\r\n\r\nstatic-ordr:Logger": `f:3: unknown class "static-ordr"; the nearest is "static-order"`,
		"Thread_Leak:x":                        `the nearest is "thread-leak"`,
		"deadlock:x":                           `the nearest is "teardown-deadlock"`,
		"Logger":                               `f:1: "Logger" is not of the form class:pattern`,
		"Logger::~Logger":                      "is not of the form class:pattern",
		"key-leak: # later":                    "write key-leak:*",
		"k\x00e\x00y\x00":                      "save the file as UTF-8",
		strings.Repeat("#", maxSize+1):         "larger than 1 MiB",
	} {
		var l List
		if err := l.Parse("f", strings.NewReader(content)); err == nil || !strings.Contains(err.Error(), want) || len(l.rules) > 0 {
			t.Errorf("%.40q: got %v and %d lines, want %q", content, err, len(l.rules), want)
		}
	}
}

func TestEveryMatchingLineIsUsed(t *testing.T) {
	l := parse(t, "static-order:Logger\n*:liblog\nstatic-order:Pool")
	l.Filter([]trace.Finding{finding("Logger")})
	if got, want := l.Unused(), []string{"f:3: static-order:Pool"}; !slices.Equal(got, want) {
		t.Errorf("unused: %q, want %q", got, want)
	}
}

func TestLine(t *testing.T) {
	for party, want := range map[string]string{
		"Logger::~Logger": "static-order:^Logger::~Logger$", "a #1\nb": "static-order:^a *1*b$",
		"main": "static-order:0123abcd", "app+0x1234": "static-order:0123abcd",
	} {
		if got := Line(finding(party)); got != want {
			t.Errorf("the line for %q is %q, want %q", party, got, want)
		}
	}
}

// FuzzParse checks that an error names the file, that the lines of a good file read
// back as themselves, and that the line for any name suppresses its finding.
func FuzzParse(f *testing.F) {
	f.Add("\ufeff# c\r\n Static-Order : ^a*b$ # d\n*:x", "{lambda()#1} \n")
	f.Add("\xff\xfek\x00", "^$*")
	f.Add("", "$")
	f.Add("*:\t:x", "")
	f.Add("", "\x000")
	f.Fuzz(func(t *testing.T, content, name string) {
		var l List
		if err := l.Parse("f", strings.NewReader(content)); err != nil && !strings.HasPrefix(err.Error(), "f") {
			t.Fatalf("the error does not name the file: %v", err)
		}
		l.Filter([]trace.Finding{finding(name)})
		for _, r := range l.rules {
			if again, err := parseRule(r.class + ":" + r.pattern); err != nil || again.class != r.class || again.pattern != r.pattern {
				t.Fatalf("%+v reads back as %+v: %v", r, again, err)
			}
		}
		if name != "" {
			if line := Line(finding(name)); len(parse(t, line).Filter([]trace.Finding{finding(name)})) != 0 {
				t.Fatalf("%q does not match %q", line, name)
			}
		}
	})
}
