package main

import (
	"fmt"
	"html"
	"os"
	"os/exec"
	"runtime"
)

// writeLauncher writes a page that only this user can read and that leads to url. Every user can read a
// browser's command line, so the address, with its token, must not be on it. The caller removes the file.
func writeLauncher(url string) (path string, err error) {
	file, err := os.CreateTemp("", "ortrace-*.html")
	if err != nil {
		return "", err
	}
	defer file.Close()
	_, err = fmt.Fprintf(file, `<!doctype html><meta http-equiv="refresh" content="0;url=%s">`, html.EscapeString(url))
	return file.Name(), err
}

func openBrowser(path string) error {
	opener := exec.Command("xdg-open", path)
	switch runtime.GOOS {
	case "darwin":
		opener = exec.Command("open", path)
	case "windows":
		opener = exec.Command("rundll32", "url.dll,FileProtocolHandler", path)
	}
	if err := opener.Run(); err != nil {
		return fmt.Errorf("%s: %w", opener.Args[0], err)
	}
	return nil
}
