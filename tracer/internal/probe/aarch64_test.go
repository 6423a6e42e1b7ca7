package probe

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

// glibc describes its descriptor of a thread for debuggers. The search does not read that, so it is an oracle.
func TestARM64LayoutAgreesWithGlibcsOwn(t *testing.T) {
	libc := open(t, fixture.ARM64(t, "root/lib/aarch64-linux-gnu/libc.so.6"))
	described := func(name string, at uint64) int64 {
		symbol, _ := libc.Exported("_thread_db_" + name)
		return int64(binary.LittleEndian.Uint32(libc.Bytes(symbol.Addr+at, 4)))
	}
	size, got := described("sizeof_pthread", 0), Find(libc).Layout
	values, routine := described("pthread_specific", 8)-size, described("pthread_start_routine", 8)
	if got.Descriptor != -size || got.Values != values || got.Routine != routine {
		t.Errorf("the layout is %+v for a descriptor of %d bytes", got, size)
	}
}

func TestARM64CallSitesAreFound(t *testing.T) {
	static := func(compiler, source string) string {
		return fixture.BuildWith(t, fixture.ARM64(t, "bin/"+compiler), fixture.Path(source), "-static")
	}
	const tour, wide = "internal/libcs/testdata/tour.c", "testdata/workloads/wide.c"
	homes := map[Kind][]string{
		KeyCall:     {"__nptl_deallocate_tsd", "__pthread_tsd_run_dtors"},
		TLSCall:     {"__call_tls_dtors"},
		HandlerCall: {"__run_exit_handlers", "__cxa_finalize", "__funcs_on_exit", "__funcs_on_quick_exit"},
		FiniCall:    {"_dl_call_fini", "call_fini", "libc_exit_fini"},
	}
	for path, kinds := range map[string][]Kind{
		fixture.ARM64(t, "root/lib/aarch64-linux-gnu/libc.so.6"): {KeyCall, TLSCall, HandlerCall, Join, Exit},
		fixture.ARM64(t, "root/lib/ld-linux-aarch64.so.1"):       {Loader, FiniCall},
		fixture.ARM64(t, "root/lib/ld-musl-aarch64.so.1"):        {KeyCall, HandlerCall, FiniCall, Loader, Join},
		static("gcc", tour):      {KeyCall, TLSCall, HandlerCall, FiniCall},
		static("musl-gcc", tour): {KeyCall, HandlerCall, FiniCall},
		static("musl-gcc", wide): {Join}, // It has no pthread_self.
	} {
		b := open(t, path)
		set := Find(b)
		if len(set.Missing)+len(set.Direct) > 0 || set.Libc && set.Layout.Descriptor >= 0 {
			t.Errorf("%s: missing %q, direct %v, layout %+v", path, set.Missing, set.Direct, set.Layout)
		}
		for _, kind := range kinds {
			if count(set, kind) == 0 {
				t.Errorf("%s has no probe of kind %d", path, kind)
			}
		}
		// Only the static programs have the symbols to say where a probe is.
		for _, p := range set.Probes {
			home := b.Name(p.Addr)
			isHome := func(name string) bool { return strings.Contains(home, name) }
			if names := homes[p.Kind]; names != nil && home != "" && !slices.ContainsFunc(names, isHome) {
				t.Errorf("%s: a call of kind %d is probed in %s", path, p.Kind, home)
			}
		}
	}
}
