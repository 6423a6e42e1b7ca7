//go:build linux && cgo

package capi

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

const asan, fatal = "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
const arm64, arm64Root = "--target=aarch64-linux-gnu", "/usr/aarch64-linux-gnu"

func TestOtherBuilds(t *testing.T) {
	for name, build := range map[string][]string{
		"TSan":  {"clang", "-fsanitize=thread"},
		"ASan":  {"clang", asan, fatal},
		"musl":  {"musl-gcc"},
		"i386":  {"cc", "-m32"},
		"arm64": {"clang", arm64},
	} {
		t.Run(name, func(t *testing.T) {
			compiler, flags := fixture.Need(t, build[0]), build[1:]
			if name == "i386" {
				fixture.NeedM32(t)
			}
			if _, err := os.Stat(arm64Root + "/lib/libc.so"); name == "arm64" && err != nil {
				fixture.Missing(t, "install libc6-dev-arm64-cross, libgcc-12-dev-arm64-cross and arm64's binutils")
			}
			prefix := fixture.RuntimeLibrary(t, "CC="+compiler, "CFLAGS=-Werror "+strings.Join(flags, " "))
			checkParts(t, prefix, compiler, flags...)
			switch name {
			case "musl":
				checkHabits(t, prefix, compiler)
			case "i386":
				checkUnloading(t, prefix, flags...)
			}
		})
	}
}

// checkParts runs the C tests.
func checkParts(t *testing.T, prefix, compiler string, flags ...string) {
	args := slices.Concat(flags, []string{"-O1"})
	for _, name := range []string{"fork.c", "waits.c", "property.c"} {
		args = append(args, fixture.RuntimeSource(name))
	}
	args = append(args, fixture.RuntimeFlags(prefix)...)
	host := []string{fixture.BuildWith(t, compiler, fixture.RuntimeSource("api.c"), args...)}
	emulated := slices.Contains(flags, arm64)
	if emulated {
		host = []string{fixture.Need(t, "qemu-aarch64"), "-L", arm64Root, host[0]}
	}
	// The sanitizers' and the emulator's own lists of threads do not survive a fork among threads.
	canFork := !emulated && !strings.Contains(strings.Join(flags, " "), "-fsanitize")
	t.Setenv("TSAN_OPTIONS", "halt_on_error=1 atexit_sleep_ms=0")
	for part := range strings.FieldsSeq(runHost(t, host[0], host[1:]...)) {
		if canFork || !strings.HasPrefix(part, "fork_") {
			t.Run(part, func(t *testing.T) { runHost(t, host[0], append(host[1:], part)...) })
		}
	}
}

// checkHabits compares a host on the runtime's workers with the same host on bare pthreads, under tight limits.
func checkHabits(t *testing.T, prefix, compiler string) {
	source := fixture.RuntimeSource("habits.c")
	bare := fixture.BuildWith(t, compiler, source)
	linked := fixture.BuildWith(t, compiler, source, append(fixture.RuntimeFlags(prefix), "-DWITH_RUNTIME")...)
	run := func(host, habit string) string {
		// Each worker has a stack, so the limit on memory suits only so many processors.
		script := `ulimit -c 0 && ulimit -S -n 1024 && ulimit -s 1024 && ulimit -v 500000 && exec timeout 60 "$@"`
		cmd := exec.CommandContext(t.Context(), "sh", "-c", script, "sh", host, habit)
		cmd.Env = append(cmd.Environ(), "MALLOC_ARENA_MAX=1")
		out, err := cmd.Output()
		if _, ended := errors.AsType[*exec.ExitError](err); err != nil && !ended {
			t.Fatal(err)
		}
		return string(out) + cmd.ProcessState.String()
	}
	for habit, end := range map[string]string{
		"untouched": "status 0", "signalfd": "status 0", "prefork": "status 0", "daemon": "status 0",
		"loaded": "status 0", "main-exits": "status 0", "task-exits": "status 3", "crash-handler": "status 11",
		"crash": "segmentation fault", "abort": "aborted", "broken-pipe": "broken pipe",
	} {
		if want, got := run(bare, habit), run(linked, habit); got != want || !strings.HasSuffix(want, end) {
			t.Errorf("%s, which ends with %s:\n%s\nand with the runtime:\n%s", habit, end, want, got)
		}
	}
}

// checkUnloading tries a plugin that links the shared library, and one that contains the static one.
func checkUnloading(t *testing.T, prefix string, flags ...string) {
	host := fixture.RuntimeHost(t, prefix, "unload.c", flags...)
	for _, link := range []string{"-Wl,-z,defs", filepath.Join(prefix, "lib", "libortrace_rt.a")} {
		plugin := fixture.RuntimeHost(t, prefix, "plugin.c", slices.Concat(flags, []string{"-shared", "-fPIC", link})...)
		runHost(t, host, plugin, "1000")
	}
}
