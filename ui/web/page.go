// Package web shows a trace in a browser: from a local server, with pprof's web
// UI beside it, or as one file. It is internal to ortrace.
//
// The page's source is in the folder page, and "npm run build" there writes assets.
package web

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	_ "embed" // for the assets
	"encoding/base64"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"

	"github.com/ortrace/ortrace/ui/chart"
)

var (
	//go:embed assets/body.html
	body string
	//go:embed assets/page.css
	style string
	//go:embed assets/page.js
	script string
)

// WriteHTML writes the timeline as one file that needs no server and no network.
func WriteHTML(w io.Writer, c *chart.Chart) error {
	out := bufio.NewWriter(w)
	writeHead(out, "'none'")
	// Base64 leaves nothing that a name in the trace could end the element with.
	_, _ = out.WriteString(`<script id="data" type="application/octet-stream">`) // Flush reports a failure.
	encoded := base64.NewEncoder(base64.StdEncoding, out)
	zipped := gzip.NewWriter(encoded)
	err := cmp.Or(encode(zipped, c), zipped.Close(), encoded.Close())
	_, _ = out.WriteString("</script>\n")
	writeScript(out)
	return cmp.Or(err, out.Flush())
}

// writeHead writes the page up to its script. The policy lets it run nothing else, and connect only where it is told.
func writeHead(w io.Writer, connect string) {
	hash := func(s string) string {
		sum := sha256.Sum256([]byte(s))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	fmt.Fprintf(w, `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src %s; style-src %s; connect-src %s; img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'">
<meta name="viewport" content="width=device-width">
<title>ortrace</title>
<link rel="icon" href="data:,">
<style>%s</style>
%s`, hash(script), hash(style), connect, style, body)
}

func writeScript(w io.Writer) { fmt.Fprintf(w, "<script>%s</script>\n", script) }
