package page

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/ortrace/ortrace/internal/sample"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/ui/chart"
	"github.com/ortrace/ortrace/ui/web"
)

func export(tb testing.TB, c *chart.Chart) string {
	var page bytes.Buffer
	must(tb, web.WriteHTML(&page, c))
	path := filepath.Join(tb.TempDir(), "trace.html")
	must(tb, os.WriteFile(path, page.Bytes(), 0o644))
	return "file://" + filepath.ToSlash(path)
}

func TestPage(t *testing.T) {
	browser := openBrowser(t)
	url := serveCrash(t, sample.Plain(), web.Options{})
	run := func(name, url string, test func(t tab)) {
		t.Run(name, func(t *testing.T) {
			tab := tab{t, browser.ctx}
			tab.open(url)
			test(tab)
		})
	}
	atTheCrash := func(t tab) (from, to time.Duration) {
		t.Helper()
		return t.view("from < %d && to > %d && to - from < 2e6", sample.Late, sample.Late+time.Millisecond)
	}

	run("opens on the first finding", url, func(t tab) {
		atTheCrash(t)
		t.shows("#findings", "thread exited into a library", "7 events were lost")
		t.shows("#details", "cache_release was called", "cache.c:2")
		t.find("fault")
		t.find("unmapped")
	})

	run("evidence jumps to its moment", url, func(t tab) {
		t.click(".open .step")
		t.view("from < 8e5 && to > 8e5 && to - from < 2e6")
		t.shows("#details", "cache_init created key 3", "cache.c:1")
		t.click(".warning .heading")
		t.shows(".finding.open", "keys pile up")
		t.click(".error .heading")
		atTheCrash(t)
	})

	run("a span tells its story", url, func(t tab) {
		t.press(kb.Escape)
		t.shows("#details", "Select a span")
		t.click("#search")
		t.press("0xbeef")
		t.shows("#found", "1 found")
		x, y := t.find("key-destructors")
		t.do(chromedp.MouseClickXY(x, y))
		t.shows("#details", "0xbeef", "3, round 1", "Key created by main at 0.800 ms", "cache_init", `joining thread 2 "io"`)
		t.press("f")
		t.view("from > %d", sample.Late+600*time.Microsecond)
		t.press(kb.ArrowUp)
		t.shows("#details h3", "key-destructors")
	})

	run("zooms and pans", url, func(t tab) {
		from, to := atTheCrash(t)
		t.press("w")
		from, to = t.view("to - from < %d", (to-from)*9/10)
		t.press("a")
		from, to = t.view("from < %d", from-(to-from)/50)
		t.drag(900, 500, 100)
		from, to = t.view("from < %d", from-(to-from)/10)
		t.press("s")
		t.view("to - from > %d", (to-from)*11/10)
		t.press("0")
		t.view("from < 0 && to > %d", sample.Late)
		t.press("t")
		atTheCrash(t)
	})

	run("searches, and the link restores the view", url, func(t tab) {
		t.click("#search")
		t.press("CACHE_init" + kb.Enter)
		t.shows("#found", "1 of 1")
		t.shows("#details h3", "create key 3")
		t.view("from < 8e5 && to > 8e5")
		t.open(evaluate[string](t, "location.href"))
		t.shows("#details h3", "create key 3")
		t.shows("#found", "1 found")
		t.click("#as-table")
		t.shows("#caption", "1 row from 0.2")
	})

	run("a link from another trace does no harm", url+"/#time=1_9000&finding=9&select=99_5_99999_-1&toggle=77&lanes=x&y=1e9", func(t tab) {
		t.shows("#details", "Select a span")
		t.find("runnable")
	})

	run("the table works by keyboard, and filters", url, func(t tab) {
		t.do(chromedp.Focus(chromedp.CSS("#as-table")))
		t.press(kb.Enter)
		t.shows("#rows", "dlclose(libcache.so)", "libcache.so unmapped", "SIGSEGV")
		t.do(chromedp.Focus(chromedp.CSS("#search")))
		for !evaluate[bool](t, `document.activeElement.matches("tr, .chip")`) {
			t.press(kb.Tab)
		}
		t.press(kb.End)
		t.shows("#details h3", "SIGSEGV")
		t.click(`.chip[title$="event"]`)
		t.until(`!document.getElementById("rows").innerText.includes("SIGSEGV")`)
		t.do(chromedp.Focus(chromedp.CSS("#filter")))
		t.press("Lanes with")
		t.until(`!document.getElementById("rows").innerText.includes("unmapped")`)
		t.shows("#rows", "cache_release")
	})

	run("themes", url, func(t tab) {
		t.click("#theme")
		t.until(`getComputedStyle(document.body).colorScheme === "dark"`)
		t.find("unmapped")
		t.open(serveCrash(t, sample.Plain(), web.Options{}))
		t.until(`getComputedStyle(document.body).colorScheme === "dark"`)
		t.click("#theme")
	})

	run("the token becomes a cookie", serveCrash(t, sample.Plain(), web.Options{Token: "secret"})+"/?token=secret", func(t tab) {
		t.until(`!location.href.includes("secret") && !document.cookie.includes("secret")`)
		t.follow("#flame")
		t.shows("#stack-chart", "cache_release")
	})

	run("back undoes a step", url, func(t tab) {
		atTheCrash(t)
		t.press("0")
		t.view("from < 0")
		t.until(`history.back() ?? true`)
		atTheCrash(t)
		t.until(`history.forward() ?? true`)
		t.view("from < 0")
	})

	run("the address holds the table's page", export(t, chart.Build(sample.Churn(t, 20), nil))+"#time=0_9000000&table=2", func(t tab) {
		t.shows("#caption", "101 to 200 of")
		t.click("#later")
		t.until(`location.hash.includes("table=3")`)
		t.until(`history.back() ?? true`)
		t.shows("#caption", "101 to 200 of")
	})

	run("shutdown, and a crash with no finding", export(t, chart.Build(sample.Stop(t), nil)), func(t tab) {
		atTheCrash(t)
		t.shows("#findings", "did not find the cause", "app (pid 100) was killed by SIGSEGV in unload_cache")
		t.until(`!document.body.innerText.includes("No findings")`)
		x, y := t.find("signal-handler")
		t.do(chromedp.MouseClickXY(x, y))
		t.shows("#details", "on_term", "SIGTERM", "init (pid 1)")
		t.press("/cache.c:7 " + kb.Enter)
		t.shows("#details h3", "cache_close")
		t.press(kb.Escape)
		t.until(`document.getElementById("search").value === "" && document.getElementById("found").innerText === ""`)
	})

	run("a small window reaches every control", url, func(t tab) {
		t.do(chromedp.EmulateViewport(400, 400))
		defer t.do(chromedp.EmulateViewport(1440, 900))
		t.until(`[...document.querySelectorAll(".control")].every((c) => c.getBoundingClientRect().right <= 400)`)
		t.until(`document.getElementById("scroller").clientHeight > 100`)
	})

	run("pprof leads back to the selection", url, func(t tab) {
		t.do(chromedp.Navigate(url + "/pprof/time/1000000-3000000/lanes/1-2/flamegraph"))
		t.shows("#timeline", `thread 2 "io", 1.00 ms to 3.00 ms`)
		t.follow("#timeline")
		t.view("from == 1e6 && to == 3e6")
	})

	run("a range leads to its flame graph", url, func(t tab) {
		atTheCrash(t)
		top := evaluate[float64](t, `document.getElementById("ruler").getBoundingClientRect().top`)
		t.drag(640, top+10, 150)
		t.shows("#flame", "of selection")
		t.follow("#flame")
		t.shows("#stack-chart", "dlclose")
		if evaluate[bool](t, `document.documentElement.outerHTML.includes('"key-destructors"')`) {
			t.Error("the flame graph has time from outside the range")
		}
	})

	run("a thread leads to its flame graph", url, func(t tab) {
		t.click("#search")
		t.press("io_loop" + kb.Enter)
		t.shows("#details", "Created by main", "io_loop")
		t.follow("#flame")
		t.shows("#stack-chart", `thread 2 "io"`)
		if evaluate[bool](t, `document.documentElement.outerHTML.includes("stop_worker")`) {
			t.Error("the flame graph has the main thread")
		}
	})

	run("a hang opens where it began", export(t, chart.Build(sample.Deadlock(t), nil)), func(t tab) {
		atTheCrash(t)
		t.shows("#outcome", "timed out")
		t.find("elf-destructors")
		t.find("fault")
	})

	run("an empty trace", export(t, chart.Build(timeline.Fold(), nil)), func(t tab) {
		t.press("wt0e" + kb.ArrowDown + "/x" + kb.Enter)
		t.shows("#found", "no match")
	})

	for name, url := range map[string]string{"served": serveCrash(t, hostile, web.Options{}), "exported": export(t, chart.Build(sample.Crash(t, hostile)))} {
		run("names stay text when "+name, url, func(t tab) {
			t.click("#as-table")
			for _, part := range []string{"#findings", "#details", "#rows"} {
				t.shows(part, sample.Escaped)
			}
			t.until(`document.images.length === 0 && document.title.endsWith("· ortrace")`)
			t.until(`performance.getEntriesByType("resource").length === %d`, map[string]int{"served": 1}[name])
			t.until(`document.getElementById("flame").checkVisibility() === %t`, name == "served")
		})
	}
}
