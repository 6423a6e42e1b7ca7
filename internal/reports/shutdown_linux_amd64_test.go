package reports

import (
	"encoding/json"
	"testing"
	"time"

	pprof "github.com/google/pprof/profile"

	"github.com/ortrace/ortrace/internal/fixture"
)

func TestEveryViewAgreesOnShutdown(t *testing.T) {
	program := fixture.Build(t, "testdata/server.c")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		run := fixture.Trace(t, "--backend", backend, "--shutdown-func", "close_store", program)
		export := func(format string) []byte {
			return []byte(fixture.Run(t, fixture.Ortrace(t), "export", "--format", format, "-o", "-", run.Path))
		}
		const firstLine = `^server \(pid \d+\) exited with status 0 .* Stopping took \S+ m?s from SIGTERM; longest was .*\n`
		mustMatch(t, run.Stderr, firstLine)
		mustMatch(t, report(t, run.Path), firstLine, `SIGTERM came from the process itself, main took it by the handler on_term`,
			`main called close_store from main \(server.c:29\), which took`)
		mustMatch(t, report(t, "--format", "markdown", run.Path), `Stopping took .* from SIGTERM`)

		var decoded struct {
			Processes []struct {
				Shutdown time.Duration `json:"shutdown_ns"`
			}
			Duration time.Duration `json:"duration_ns"`
		}
		if err := json.Unmarshal([]byte(report(t, "--format", "json", run.Path)), &decoded); err != nil {
			t.Fatal(err)
		}
		// Both bounds follow from the program's sleeps, however slow the machine.
		took := decoded.Processes[0].Shutdown
		if took < 320*time.Millisecond || took > decoded.Duration-300*time.Millisecond {
			t.Errorf("stopping took %v of %v", took, decoded.Duration)
		}

		profile, err := pprof.ParseData(export("pprof"))
		if err != nil {
			t.Fatal(err)
		}
		var teardown, closing time.Duration
		for _, s := range profile.Sample {
			teardown += time.Duration(s.Value[1])
			if s.HasLabel("kind", "shutdown-call") {
				closing += time.Duration(s.Value[1])
			}
		}
		// The process ends a moment after its thread.
		if teardown > took || teardown < 320*time.Millisecond || closing < 300*time.Millisecond {
			t.Errorf("the profile has %v of teardown, with %v in close_store, and the report %v", teardown, closing, took)
		}

		var perfetto struct {
			TraceEvents []struct {
				Name string
				Dur  float64
			}
		}
		if err := json.Unmarshal(export("perfetto"), &perfetto); err != nil {
			t.Fatal(err)
		}
		slices := map[string]time.Duration{}
		for _, e := range perfetto.TraceEvents {
			slices[e.Name] = time.Duration(e.Dur*1000 + 0.5)
		}
		if slices["close_store"] != closing || slices["SIGTERM"] == 0 || slices["shutdown after SIGTERM"] < closing {
			t.Errorf("the profile has %v in close_store, and the Perfetto export has %v", closing, slices)
		}
	})
}
