package report

import (
	"slices"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

func TestFirstLineSaysWhatStoppingTook(t *testing.T) {
	p := newProgram("")
	closing, handler := p.code(p.lib, "db_close", 0), p.code(p.app, "on_term", 4)
	term := &trace.Signal{At: at(1000, 100), Number: 15, Step: trace.SignalHandled, Handler: handler}
	exit := &trace.Exit{At: at(9000, 100)}
	for want, events := range map[string][]trace.Event{
		"9.0 ms from SIGTERM; longest was main before exit (8.0 ms)": {term, exit},
		"9.0 ms from SIGTERM; longest was signal handler on_term (7.0 ms)": {
			term, &trace.Signal{At: at(8000, 100), Number: 15, Step: trace.SignalReturned}, exit,
		},
		"9.0 ms from SIGTERM; longest was joining thread 2 (6.0 ms)": {
			term, &trace.Join{At: at(2000, 100), Target: 101}, &trace.StateChange{At: at(2000, 100), State: trace.Blocked},
			&trace.ThreadExit{At: at(8000, 101)}, &trace.StateChange{At: at(8000, 100), State: trace.OnCPU}, exit,
		},
		"4.0 ms from db_close; longest was db_close (3.0 ms)": {
			&trace.Shutdown{At: at(2000, 101), Function: closing}, &trace.ShutdownReturn{At: at(5000, 101)}, exit,
		},
		"1.0 ms from exit; longest was exit itself (1.0 ms)": {exit, &trace.ThreadExit{At: at(9100, 100), Killed: true}},
		"1.0 ms from exit; longest was exit handler db_close for db (800 µs)": {
			exit, &trace.Call{At: at(9100, 100), Kind: trace.ExitHandler, Function: closing, Object: p.data("db")},
			&trace.Return{At: at(9900, 100)},
		},
	} {
		all := slices.Concat(p.begin("run"), []trace.Event{&trace.ThreadCreate{At: at(1, 100), Child: 101}}, events,
			end(10_000, trace.Outcome{Kind: trace.OutcomeExit}))
		first, _, _ := strings.Cut(render(t, New(timeline.Fold(all...), nil), Options{}), "\n")
		if !strings.HasSuffix(first, "No findings. Stopping took "+want+".") {
			t.Errorf("got %s\nwant %s", first, want)
		}
	}
}
