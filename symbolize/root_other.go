//go:build !linux

package symbolize

import (
	"os"
	"path/filepath"
)

func openIn(root, path string) (*os.File, error) {
	return openFile(filepath.Join(root, path))
}

// isDeleted matters only while programs are traced.
func isDeleted(*os.File) bool { return false }
