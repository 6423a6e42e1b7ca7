package page

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ortrace/ortrace/internal/fixture"
)

// tab is a page in headless Chromium. Any error in its console fails the test.
type tab struct {
	testing.TB
	ctx context.Context
}

// patience is far beyond what any step needs on a loaded machine.
const patience = time.Minute

func openBrowser(tb testing.TB, more ...chromedp.ExecAllocatorOption) tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(fixture.Need(tb, "chromium")),
		chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	for _, flag := range []string{"disable-quic", "disable-background-networking", "disable-component-update", "disable-sync"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(options, more...)...)
	ctx, cancel := chromedp.NewContext(allocator)
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.Type == "error" || message.Type == chromedp.ConsoleException {
				tb.Errorf("console: %v", message)
			}
		}
	})
	tb.Cleanup(func() {
		cancel()
		stop()
		listening.Wait()
	})
	t := tab{tb, ctx}
	t.do(chromedp.EmulateViewport(1440, 900))
	return t
}

func (t tab) do(steps ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel()
	must(t, chromedp.Do(ctx, steps...))
}

func evaluate[T any](t tab, format string, args ...any) T {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
	must(t, err)
	return value
}

// until waits for a JavaScript condition.
func (t tab) until(format string, args ...any) {
	t.Helper()
	for deadline := time.Now().Add(patience); !evaluate[bool](t, "!!("+format+")", args...); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never true: %s\nat %s", fmt.Sprintf(format, args...), evaluate[string](t, "location.href"))
		}
	}
}

// open loads the timeline afresh, even if only the fragment differs.
func (t tab) open(url string) {
	t.Helper()
	t.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
	t.until(`document.body.classList.contains("painted")`)
}

func (t tab) click(selector string) {
	t.Helper()
	t.do(chromedp.Click(chromedp.CSS(selector)))
}

func (t tab) press(keys string) {
	t.Helper()
	t.do(chromedp.KeyEvent(keys))
}

// shows waits until an element's visible text has each of some texts.
func (t tab) shows(selector string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		t.until("document.querySelector(%q).innerText.includes(%q)", selector, text)
	}
}

// view waits until the times in the address, which follow the view, meet a condition on from and to.
func (t tab) view(format string, args ...any) (from, to time.Duration) {
	t.Helper()
	const times = `(new URLSearchParams(location.hash.slice(1)).get("time") ?? "")`
	t.until("(([from, to]) => %s)(%s.split('_').map(Number))", fmt.Sprintf(format, args...), times)
	first, second, _ := strings.Cut(evaluate[string](t, times), "_")
	low, _ := strconv.Atoi(first)
	high, _ := strconv.Atoi(second)
	return time.Duration(low), time.Duration(high)
}

// patch gives a point of the lanes that has one of the style sheet's colours, or false.
const patch = `(() => {
	const canvas = document.getElementById("lanes"), { width, height } = canvas, box = canvas.getBoundingClientRect();
	const probe = new OffscreenCanvas(width, height).getContext("2d");
	probe.drawImage(canvas, 0, 0);
	probe.fillStyle = getComputedStyle(canvas).getPropertyValue("--%s");
	probe.fillRect(0, 0, 1, 1);
	const pixels = new Uint32Array(probe.getImageData(0, 0, width, height).data.buffer);
	const i = pixels.findIndex((p, i) => [0, 4, 3 * width, 3 * width + 4].every((by) => pixels[i + by] === pixels[0]));
	return i > 0 && [box.left + i %% width + 2, box.top + Math.floor(i / width) + 2];
})()`

// find waits for the lanes to show a patch in one of the style sheet's colours, and returns where it is in the window.
func (t tab) find(colour string) (x, y float64) {
	t.Helper()
	t.until(patch, colour)
	point := evaluate[[2]float64](t, patch, colour)
	return point[0], point[1]
}

func (t tab) drag(x, y, across float64) {
	t.Helper()
	t.do(chromedp.MouseEvent("mousePressed", x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)),
		chromedp.MouseEvent("mouseMoved", x+across, y, chromedp.ButtonLeft),
		chromedp.MouseEvent("mouseReleased", x+across, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
}

// follow goes where a link leads, in this tab, so that the console is still watched.
func (t tab) follow(selector string) {
	t.Helper()
	t.do(chromedp.Navigate(evaluate[string](t, "document.querySelector(%q).href", selector)))
}
