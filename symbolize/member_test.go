//go:build linux

package symbolize

import (
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

func TestMember(t *testing.T) {
	const mutexSize, queueSize, readyOffset = 40, 56, 8
	for _, compiler := range []string{"gcc", "clang"} {
		b := open(t, fixture.BuildWith(t, fixture.Need(t, compiler), "testdata/members.c", "-g"))
		cache, _ := b.Lookup("cache")
		plain, _ := b.Lookup("plain")
		ready := cache.Addr + mutexSize + 2*queueSize + readyOffset
		for addr, want := range map[uint64]string{
			cache.Addr + 8:         "cache.lock",
			cache.Addr + mutexSize: "cache.queues[0].length",
			ready + 40:             "cache.queues[2].ready",
			plain.Addr:             "",
		} {
			if got := b.Member(addr); got != want {
				t.Errorf("%s: %#x is %q, want %q", compiler, addr, got, want)
			}
		}
	}
}
