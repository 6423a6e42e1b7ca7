package page

import (
	"net/http/httptest"
	"testing"

	"github.com/ortrace/ortrace/internal/sample"
	"github.com/ortrace/ortrace/ui/web"
)

var hostile = sample.Names{Thread: sample.Hostile, Function: sample.Hostile, File: sample.Hostile}

func serveCrash(tb testing.TB, names sample.Names, options web.Options) string {
	tl, findings := sample.Crash(tb, names)
	server := httptest.NewServer(web.NewHandler(tl, findings, options))
	tb.Cleanup(server.Close)
	return server.URL
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
