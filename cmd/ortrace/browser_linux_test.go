package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBrowserGetsTheTokenFromAPrivateFile(t *testing.T) {
	dir := t.TempDir()
	const opener = "#!/bin/sh\n{ echo \"$@\"; stat -c %a \"$1\"; cat \"$1\"; } >\"$0.saw\"\n"
	if err := os.WriteFile(filepath.Join(dir, "xdg-open"), []byte(opener), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Setenv("TMPDIR", dir)
	launcher, err := writeLauncher("http://127.0.0.1:1/?token=hush")
	if err == nil {
		err = openBrowser(launcher)
	}
	saw, _ := os.ReadFile(filepath.Join(dir, "xdg-open.saw"))
	arguments, rest, _ := strings.Cut(string(saw), "\n")
	if err != nil || strings.Contains(arguments, "hush") || !strings.HasPrefix(rest, "600\n") || !strings.Contains(rest, "hush") {
		t.Errorf("%v: the browser saw:\n%s", err, saw)
	}
}
