package web

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"iter"
	"math"
	"slices"

	"github.com/ortrace/ortrace/ui/chart"
)

// The page reads a chart as a length, a JSON header, and then columns of numbers,
// each aligned to 8 bytes, which it uses in place. page/src/data.ts is the reader.

type column struct {
	Table string `json:"table"`
	Name  string `json:"name"`
	// Wide is set for float64, which holds 104 days of nanoseconds exactly. Other columns are int32.
	Wide   bool `json:"wide"`
	Length int  `json:"length"`
	values iter.Seq[int64]
}

// table returns a function that makes a column from one field of each row.
func table[Row any](name string, length int, rows iter.Seq[Row]) func(string, func(Row) int64) column {
	return func(field string, value func(Row) int64) column {
		return column{name, field, field == "start" || field == "end" || field == "time", length, func(yield func(int64) bool) {
			rows(func(row Row) bool { return yield(value(row)) })
		}}
	}
}

// firsts returns a column of where each of several runs starts, and then where the last ends.
func firsts(table, name string, lengths []int) column {
	sums := make([]int64, len(lengths)+1)
	for i, n := range lengths {
		sums[i+1] = sums[i] + int64(n)
	}
	return column{table, name, false, len(sums), slices.Values(sums)}
}

type track struct {
	role  int64
	items []chart.Item
}

const roleBar, rolePhases, roleCalls, roleMarks = 0, 1, 2, 3

func columns(c *chart.Chart) []column {
	var tracks []track
	var trackCounts, itemCounts []int
	for _, lane := range c.Lanes {
		first := len(tracks)
		tracks = append(tracks, track{roleBar, lane.Bar})
		for depth, level := range lane.Nested {
			tracks = append(tracks, track{min(rolePhases+int64(depth), roleCalls), level})
		}
		if len(lane.Marks) > 0 {
			tracks = append(tracks, track{roleMarks, lane.Marks})
		}
		trackCounts = append(trackCounts, len(tracks)-first)
	}
	total := 0
	for _, t := range tracks {
		itemCounts, total = append(itemCounts, len(t.items)), total+len(t.items)
	}
	item := table("items", total, func(yield func(*chart.Item) bool) {
		for _, t := range tracks {
			for i := range t.items {
				if !yield(&t.items[i]) {
					return
				}
			}
		}
	})
	lane := table("lanes", len(c.Lanes), slices.Values(c.Lanes))
	note := table("notes", len(c.Notes), slices.Values(c.Notes))
	node := table("stacks", len(c.Stacks), slices.Values(c.Stacks))
	arrow := table("arrows", len(c.Arrows), slices.Values(c.Arrows))
	return []column{
		lane("start", func(l chart.Lane) int64 { return int64(l.Start) }),
		lane("end", func(l chart.Lane) int64 { return int64(l.End) }),
		lane("section", func(l chart.Lane) int64 { return int64(l.Section) }),
		lane("label", func(l chart.Lane) int64 { return int64(l.Label) }),
		lane("detail", func(l chart.Lane) int64 { return int64(l.Detail) }),
		lane("note", func(l chart.Lane) int64 { return int64(l.Note) }),
		lane("thread", func(l chart.Lane) int64 {
			if l.Thread == nil && l.Group == nil {
				return 0
			}
			return 1
		}),
		firsts("lanes", "track", trackCounts),
		table("tracks", len(tracks), slices.Values(tracks))("role", func(t track) int64 { return t.role }),
		firsts("tracks", "item", itemCounts),
		item("start", func(i *chart.Item) int64 { return int64(i.Start) }),
		item("end", func(i *chart.Item) int64 { return int64(i.End) }),
		item("kind", func(i *chart.Item) int64 { return int64(i.Kind) }),
		item("name", func(i *chart.Item) int64 { return int64(i.Name) }),
		item("note", func(i *chart.Item) int64 { return int64(i.Note) }),
		note("facts", func(n chart.Note) int64 { return int64(n.Facts) }),
		note("stack", func(n chart.Note) int64 { return int64(n.Stack) }),
		note("origin", func(n chart.Note) int64 { return int64(n.Verb) }),
		note("lane", func(n chart.Note) int64 { return int64(n.Lane) }),
		note("time", func(n chart.Note) int64 { return int64(n.Time) }),
		note("originStack", func(n chart.Note) int64 { return int64(n.By) }),
		node("frame", func(n chart.Node) int64 { return int64(n.Frame) }),
		node("caller", func(n chart.Node) int64 { return int64(n.Caller) }),
		arrow("kind", func(a chart.Arrow) int64 { return int64(a.Kind) }),
		arrow("from", func(a chart.Arrow) int64 { return int64(a.From) }),
		arrow("to", func(a chart.Arrow) int64 { return int64(a.To) }),
		arrow("start", func(a chart.Arrow) int64 { return int64(a.Start) }),
		arrow("end", func(a chart.Arrow) int64 { return int64(a.End) }),
	}
}

func encode(w io.Writer, c *chart.Chart) error {
	all := columns(c)
	header, err := json.Marshal(struct {
		*chart.Chart
		Kinds   []string `json:"kinds"`
		Columns []column `json:"columns"`
	}{c, chart.Kinds(), all})
	if err != nil {
		return err
	}
	chunk := append(binary.LittleEndian.AppendUint32(nil, uint32(len(header))), header...)
	for _, column := range all {
		chunk = slices.Grow(chunk, 8*column.Length+16)
		chunk = append(chunk, make([]byte, -len(chunk)&7)...)
		for value := range column.values {
			if column.Wide {
				chunk = binary.LittleEndian.AppendUint64(chunk, math.Float64bits(float64(value)))
			} else {
				chunk = binary.LittleEndian.AppendUint32(chunk, uint32(value))
			}
		}
		chunk = append(chunk, make([]byte, -len(chunk)&7)...)
		if _, err := w.Write(chunk); err != nil {
			return err
		}
		chunk = chunk[:0]
	}
	return nil
}
