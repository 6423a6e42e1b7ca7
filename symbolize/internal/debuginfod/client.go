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
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// An empty file in the cache records that no server had the build id, for this long.
	missLifetime = 10 * time.Minute
	// maxDownloads is the number that run at once.
	maxDownloads = 16
)

var (
	errNotFound = errors.New("not found")
	errRefused  = errors.New("the server answered")
	errTooLarge = fmt.Errorf("%w with a file larger than DEBUGINFOD_MAXSIZE", errRefused)
)

// Client asks a list of servers. It is safe for concurrent use.
type Client struct {
	settings
	servers []*server
	ctx     context.Context
	cancel  context.CancelFunc
	// running has a token for each download.
	running chan struct{}

	mu       sync.Mutex
	progress func(string)
}

type server struct {
	url    *url.URL
	failed atomic.Bool
}

// New returns a client for the servers at urls. progress may be nil, and its calls never overlap.
func New(urls []string, progress func(string)) *Client {
	c := &Client{progress: progress, running: make(chan struct{}, maxDownloads)}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	for _, text := range urls {
		if !strings.Contains(text, "://") {
			text = "http://" + text
		}
		if u, err := url.Parse(text); err != nil {
			c.say("ignoring a server: %v", err)
		} else if u.Host != "" {
			c.servers = append(c.servers, &server{url: u})
		}
	}
	if c.HasServers() {
		var err error
		if c.settings, err = readSettings(); err != nil {
			c.say("%v", err)
		}
	}
	return c
}

func (c *Client) say(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.progress != nil {
		c.progress("debuginfod: " + fmt.Sprintf(format, args...))
	}
}

// Close ends any download.
func (c *Client) Close() { c.cancel() }

// HasServers reports whether there is anyone to ask.
func (c *Client) HasServers() bool { return len(c.servers) > 0 }

// Cached returns where the debug file with a build id, in hexadecimal, is if it has been downloaded.
func (c *Client) Cached(buildID string) (path string, ok bool) {
	path, err := cachePath(buildID)
	return path, err == nil && c.HasServers() && buildID != ""
}

// Fetch returns the path of the debug file with a build id, and downloads it if need be.
// name is for progress lines. A download enters the cache only if valid accepts it.
func (c *Client) Fetch(buildID, name string, valid func(path string) bool) (path string, ok bool) {
	if !c.HasServers() || buildID == "" {
		return "", false
	}
	c.running <- struct{}{}
	defer func() { <-c.running }()
	path, err := cachePath(buildID)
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
		c.say("no cache directory (%v): set DEBUGINFOD_CACHE_PATH", err)
		return "", false
	}
	misses := 0
	for _, s := range c.servers {
		if s.failed.Load() {
			continue
		}
		c.say("asking %s for the debug information of %s", s.url.Host, name)
		switch err := c.download(s.url.JoinPath("buildid", buildID, "debuginfo").String(), path, valid); {
		case err == nil:
			return path, true
		case errors.Is(err, errNotFound):
			misses++
		case errors.Is(err, errRefused):
			c.say("%s: %v", s.url.Host, err)
		case !s.failed.Swap(true):
			c.say("giving up on %s: %v", s.url.Host, err)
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
	request.Header = c.header.Clone()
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
	if response.ContentLength > c.maxSize {
		return errTooLarge
	}
	partial, err := os.CreateTemp(filepath.Dir(path), "debuginfo.*")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	// A server need not say how much it will send.
	body := http.MaxBytesReader(nil, response.Body, c.maxSize)
	_, err = io.Copy(partial, watched{body, func() { silence.Reset(c.silence) }})
	err = errors.Join(err, partial.Close())
	if tooLarge := new(http.MaxBytesError); errors.As(err, &tooLarge) {
		return errTooLarge
	} else if err != nil {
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
