package timeline

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/ortrace/ortrace/tracer/trace"
)

// Read folds a trace file. See [Decode].
func Read(path string) (*Timeline, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	tl, err := Decode(f)
	if pathErr := (*os.PathError)(nil); err != nil && !errors.As(err, &pathErr) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return tl, err
}

// Decode folds a trace. One that is cut or damaged gives what came before the
// damage, marked [Timeline.CutShort] and with a gap that says so. If nothing
// came before it, the error is a [*trace.DamageError].
func Decode(in io.Reader) (*Timeline, error) {
	r, err := trace.NewReader(in)
	if err != nil {
		return nil, err
	}
	var b Builder
	for events := 0; !b.full; events++ {
		e, err := r.Next()
		if err == nil {
			b.Add(e)
			continue
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if damage := (*trace.DamageError)(nil); !errors.As(err, &damage) || events == 0 {
			return nil, err
		}
		b.tl.CutShort = true
		gap := &trace.Gap{At: trace.At{Time: b.tl.End}, Since: b.tl.End, Kind: trace.GapDetail, Text: err.Error()}
		if !b.ended {
			gap.Kind, gap.Text = trace.GapLost, gap.Text+", and whatever came later is missing"
		}
		b.Add(gap)
		break
	}
	return b.Finish(), nil
}
