package web

import (
	"errors"
	"flag"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/google/pprof/driver"
	pprof "github.com/google/pprof/profile"
)

// mount returns the handlers of pprof's web UI for a profile, by path. Every
// plug-in is replaced, so that pprof fetches nothing, opens no binary and prints nothing.
func mount(p *pprof.Profile) (map[string]http.Handler, error) {
	// pprof does not start without a place for its settings, though they are never written.
	if _, err := os.UserConfigDir(); err != nil {
		if err := errors.Join(os.Setenv("XDG_CONFIG_HOME", os.DevNull), os.Setenv("HOME", os.DevNull)); err != nil {
			return nil, err
		}
	}
	// pprof would use a build id as a pattern to list folders with.
	for _, m := range p.Mapping {
		m.BuildID = ""
	}
	var handlers map[string]http.Handler
	plugins := sealed{p}
	err := driver.PProf(&driver.Options{
		// The port is never bound. Given a prefix that no path has, pprof leaves the names of source files alone.
		Flagset: flags{flag.NewFlagSet("pprof", flag.ContinueOnError), []string{"-http=localhost:1", "-trim_path=\x00"}},
		Fetch:   plugins, Sym: plugins, Obj: plugins, UI: plugins, HTTPTransport: plugins,
		HTTPServer: func(args *driver.HTTPServerArgs) error {
			handlers = args.Handlers
			return nil
		},
	})
	return handlers, err
}

// flags gives pprof a command line of its own.
type flags struct {
	*flag.FlagSet
	args []string
}

func (flags) StringList(string, string, string) *[]*string { return new([]*string) }
func (flags) ExtraUsage() string                           { return "" }
func (flags) AddExtraUsage(string)                         {}

func (f flags) Parse(func()) []string {
	if f.FlagSet.Parse(f.args) != nil {
		return nil
	}
	return []string{"trace"}
}

// sealed is every plug-in through which pprof could reach the world.
type sealed struct{ profile *pprof.Profile }

// Fetch names no source, or pprof would save a copy of the profile.
func (s sealed) Fetch(string, time.Duration, time.Duration) (*pprof.Profile, string, error) {
	return s.profile, "", nil
}

func (sealed) Open(string, uint64, uint64, uint64, string) (driver.ObjFile, error) {
	return nil, errors.ErrUnsupported
}

func (sealed) Disasm(string, uint64, uint64, bool) ([]driver.Inst, error) {
	return nil, errors.ErrUnsupported
}

func (sealed) RoundTrip(*http.Request) (*http.Response, error)               { return nil, errors.ErrUnsupported }
func (sealed) Symbolize(string, driver.MappingSources, *pprof.Profile) error { return nil }
func (sealed) ReadLine(string) (string, error)                               { return "", io.EOF }
func (sealed) Print(...any)                                                  {}
func (sealed) PrintErr(...any)                                               {}
func (sealed) IsTerminal() bool                                              { return false }
func (sealed) WantBrowser() bool                                             { return false }
func (sealed) SetAutoComplete(func(string) string)                           {}
