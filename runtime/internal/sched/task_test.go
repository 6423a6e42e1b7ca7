//go:build linux && cgo

package sched

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ortrace/ortrace/runtime/internal/seeded"
)

func TestQueueActsLikeASlice(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		var (
			p         Pool
			q         queue
			all, want []*Task
		)
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				task := &Task{pool: &p, ctx: t.Context()}
				q.push(task)
				task.unwatch()
				all, want = append(all, task), append(want, task)
			},
			"pop": func(t *rapid.T) {
				var oldest *Task
				if len(want) > 0 {
					oldest, want = want[0], want[1:]
				}
				if q.pop() != oldest {
					t.Fatal("pop did not return the oldest task")
				}
			},
			"remove": func(t *rapid.T) {
				if len(all) == 0 {
					t.Skip("no task")
				}
				task := all[rapid.IntRange(0, len(all)-1).Draw(t, "task")]
				if got := q.remove(task); got != slices.Contains(want, task) {
					t.Fatalf("remove = %v", got)
				}
				want = slices.DeleteFunc(want, func(other *Task) bool { return other == task })
			},
			"": func(t *rapid.T) {
				if got := p.queued.Load(); got != int64(len(want)) {
					t.Fatalf("%d tasks counted, want %d", got, len(want))
				}
			},
		})
	})
}
