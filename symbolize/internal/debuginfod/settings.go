package debuginfod

import (
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	defaultSilence = 10 * time.Second
	defaultTotal   = 5 * time.Minute
	forever        = time.Duration(math.MaxInt64)
)

// settings are what the environment says, in the terms of debuginfod-client-config(7).
type settings struct {
	silence, total time.Duration
	maxSize        int64
	header         http.Header
}

// readSettings returns usable settings even with an error.
func readSettings() (settings, error) {
	s := settings{
		silence: seconds("DEBUGINFOD_TIMEOUT", defaultSilence),
		total:   seconds("DEBUGINFOD_MAXTIME", defaultTotal),
		maxSize: math.MaxInt64,
		header:  http.Header{},
	}
	if size, _ := strconv.ParseInt(os.Getenv("DEBUGINFOD_MAXSIZE"), 10, 64); size > 0 {
		s.maxSize = size
		s.header.Set("X-DEBUGINFOD-MAXSIZE", strconv.FormatInt(size, 10))
	}
	path := os.Getenv("DEBUGINFOD_HEADERS_FILE")
	if path == "" {
		return s, nil
	}
	lines, err := os.ReadFile(path)
	if err != nil {
		return s, fmt.Errorf("DEBUGINFOD_HEADERS_FILE: %w", err)
	}
	for line := range strings.Lines(string(lines)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		if name != "" && value != "" && !strings.ContainsAny(name, " \t") {
			s.header.Add(name, strings.TrimSpace(value))
		}
	}
	return s, nil
}

// seconds reads a time limit. Zero or less is none.
func seconds(variable string, fallback time.Duration) time.Duration {
	switch n, err := strconv.ParseFloat(os.Getenv(variable), 64); {
	case err != nil:
		return fallback
	case n > 0 && n < 1e9:
		return time.Duration(n * float64(time.Second))
	}
	return forever
}

// cachePath returns where the debug file with a build id is kept.
func cachePath(buildID string) (string, error) {
	if dir := os.Getenv("DEBUGINFOD_CACHE_PATH"); dir != "" {
		return filepath.Join(dir, buildID, "debuginfo"), nil
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "debuginfod_client", buildID, "debuginfo"), err
}
