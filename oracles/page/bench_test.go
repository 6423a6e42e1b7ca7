package page

import (
	"net/http/httptest"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ortrace/ortrace/internal/sample"
	"github.com/ortrace/ortrace/ui/web"
)

// pan holds a key for two seconds and gives the frames per second in which the view moved.
// Each time that the key turns round, the lanes also scroll.
const pan = `new Promise((done) => {
	const key = (type, code) => document.body.dispatchEvent(new KeyboardEvent(type, { code, bubbles: true }));
	const start = performance.now();
	let frames = 0;
	const frame = (now) => {
		const [down, up] = Math.floor((now - start) / 250) % 2 ? ["KeyA", "KeyD"] : ["KeyD", "KeyA"];
		key("keyup", up);
		key("keydown", down);
		document.getElementById("scroller").scrollTop += 3;
		frames++;
		if (now - start < 2000) return requestAnimationFrame(frame);
		key("keyup", down);
		done((frames * 1000) / (now - start));
	};
	requestAnimationFrame(frame);
})`

// BenchmarkLargeTrace shows 50,000 threads and a million events in Chromium, without a GPU.
// Painting counts from the moment that the trace has been read, so it includes the layout.
// The frame rate is the worst of three views: all as summaries, all with every group open, and a close-up.
func BenchmarkLargeTrace(b *testing.B) {
	const threads = 1_000_000 / sample.EventsPerThread
	tl := sample.Churn(b, threads)
	if kept := len(tl.Root().Threads); kept < threads {
		b.Fatalf("only %d threads have a lane", kept)
	}
	t := openBrowser(b)
	t.open(serveCrash(b, sample.Plain(), web.Options{})) // The browser finishes starting up.
	var paint, flame time.Duration
	var rate float64
	for b.Loop() {
		start := time.Now()
		server := httptest.NewServer(web.NewHandler(tl, nil, web.Options{}))
		t.open(server.URL)
		evaluate[bool](t, `new Promise((done) => requestAnimationFrame(() => done(true)))`)
		paint += time.Since(start)

		worst := 1000.0
		for _, view := range []string{"time=0_2000000000", "time=0_2000000000&expand=1", "time=1000000_6000000&expand=1"} {
			t.open(server.URL + "/#" + view)
			worst = min(worst, evaluate[float64](t, "%s", pan))
		}
		rate += worst

		start = time.Now()
		t.do(chromedp.Navigate(server.URL + "/pprof/flamegraph"))
		t.shows("#stack-chart", "serve")
		flame += time.Since(start)
		t.do(chromedp.Navigate("about:blank"))
		server.Close()
	}
	n := float64(b.N)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(paint.Seconds()/n, "s/paint")
	b.ReportMetric(rate/n, "frames/s")
	b.ReportMetric(flame.Seconds()/n, "s/flamegraph")
	if paint.Seconds()/n > 2 || rate/n < 30 || flame.Seconds()/n > 3 {
		b.Errorf("took %.2f s to paint, panned at %.0f frames/s and took %.2f s for the flame graph; want 2, 30 and 3", paint.Seconds()/n, rate/n, flame.Seconds()/n)
	}
}
