// Package debuginfod downloads debug files by build id, into the cache that elfutils and gdb use.
package debuginfod

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	defaultSilence = 10 * time.Second
	defaultTotal   = 5 * time.Minute
	// An empty file in the cache records that no server had the build id, for this long.
	missLifetime = 10 * time.Minute
)

var (
	errNotFound = errors.New("not found")
	errRefused  = errors.New("the server answered")
)

// Client asks a list of servers. It is safe for concurrent use.
type Client struct {
	progress       func(string)
	silence, total time.Duration
	ctx            context.Context
	cancel         context.CancelFunc

	// One download runs at a time, so that a silent server is waited for once.
	mu      sync.Mutex
	servers []server
}

type server struct {
	url    *url.URL
	failed bool
}

// New returns a client for the servers at urls. progress may be nil.
func New(urls []string, progress func(string)) *Client {
	if progress == nil {
		progress = func(string) {}
	}
	c := &Client{progress: progress, silence: seconds("DEBUGINFOD_TIMEOUT", defaultSilence), total: seconds("DEBUGINFOD_MAXTIME", defaultTotal)}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	for _, text := range urls {
		if !strings.Contains(text, "://") {
			text = "http://" + text
		}
		if u, err := url.Parse(text); err != nil {
			progress(fmt.Sprintf("debuginfod: ignoring a server: %v", err))
		} else if u.Host != "" {
			c.servers = append(c.servers, server{url: u})
		}
	}
	return c
}

func seconds(variable string, fallback time.Duration) time.Duration {
	if n, err := strconv.ParseFloat(os.Getenv(variable), 64); err == nil && n > 0 && n < 1e9 {
		return time.Duration(n * float64(time.Second))
	}
	return fallback
}

// Close ends any download.
func (c *Client) Close() { c.cancel() }

func cacheDir() (string, error) {
	if dir := os.Getenv("DEBUGINFOD_CACHE_PATH"); dir != "" {
		return dir, nil
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "debuginfod_client"), err
}

// Fetch returns the path of the debug file with a build id, in hexadecimal.
// name is for progress lines. A download enters the cache only if valid accepts it.
func (c *Client) Fetch(buildID, name string, valid func(path string) bool) (path string, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.servers) == 0 || buildID == "" {
		return "", false
	}
	dir, err := cacheDir()
	path = filepath.Join(dir, buildID, "debuginfo")
	if err == nil {
		if info, err := os.Stat(path); err == nil && info.Size() == 0 && time.Since(info.ModTime()) < missLifetime {
			return "", false
		}
		if valid(path) {
			return path, true
		}
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		c.progress(fmt.Sprintf("debuginfod: no cache directory (%v): set DEBUGINFOD_CACHE_PATH", err))
		c.servers = nil
		return "", false
	}
	misses := 0
	for i := range c.servers {
		s := &c.servers[i]
		if s.failed {
			continue
		}
		c.progress(fmt.Sprintf("debuginfod: asking %s for the debug information of %s", s.url.Host, name))
		switch err := c.download(s.url.JoinPath("buildid", buildID, "debuginfo").String(), path, valid); {
		case err == nil:
			return path, true
		case errors.Is(err, errNotFound):
			misses++
		case errors.Is(err, errRefused):
			c.progress(fmt.Sprintf("debuginfod: %s: %v", s.url.Host, err))
		default:
			s.failed = true
			c.progress(fmt.Sprintf("debuginfod: giving up on %s: %v", s.url.Host, err))
		}
	}
	if misses == len(c.servers) {
		_ = os.WriteFile(path, nil, 0o600) // Without it the next run merely asks again.
	}
	return "", false
}

func (c *Client) download(address, path string, valid func(string) bool) (err error) {
	ctx, cancel := context.WithCancelCause(c.ctx)
	defer cancel(nil)
	silence := time.AfterFunc(c.silence, func() { cancel(fmt.Errorf("no answer for %v (DEBUGINFOD_TIMEOUT)", c.silence)) })
	defer silence.Stop()
	total := time.AfterFunc(c.total, func() { cancel(fmt.Errorf("not finished after %v (DEBUGINFOD_MAXTIME)", c.total)) })
	defer total.Stop()
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return errNotFound
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%w with status %d", errRefused, response.StatusCode)
	}
	partial, err := os.CreateTemp(filepath.Dir(path), "debuginfo.*")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	_, err = io.Copy(partial, watched{response.Body, func() { silence.Reset(c.silence) }})
	if err := errors.Join(err, partial.Close()); err != nil {
		return err
	}
	if !valid(partial.Name()) {
		return fmt.Errorf("%w with a file of another build", errRefused)
	}
	return os.Rename(partial.Name(), path)
}

// watched calls alive after every read.
type watched struct {
	io.Reader
	alive func()
}

func (w watched) Read(p []byte) (int, error) {
	defer w.alive()
	return w.Reader.Read(p)
}
