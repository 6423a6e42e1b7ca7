//go:build kernels

package kernels

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/ortrace/ortrace/internal/fixture"
)

var (
	processor = flag.String("processor", "cortex-a72", "QEMU's model; max,pauth-impdef=on has PAC and BTI")
	cores     = flag.String("cores", "1", "with more, each wake-up waits until QEMU turns to that processor")
	cflags    = flag.String("cflags", "", "more flags for every program, such as -mbranch-protection=standard")
	image     = flag.String("kernel", "", "a kernel to boot instead of Debian's, such as one with larger pages")
	suiteList = flag.String("suites", "", "PACKAGE=PATTERN pairs to run instead, separated by spaces")
)

// arm64Suites are the project's own tests that the machine runs, as PACKAGE=PATTERN.
var arm64Suites = []string{
	"symbolize/unwind=TestRealStacks",
	"tracer/internal/ptrace=EveryHit|Faults|Captures|TestStates|Hold",
	"tracer/internal/inspect=.",
	"internal/libcs=Counted|RecordedOnce",
	"internal/harmless=TestBlockingCallsUnder/./main|TestBlockingCallsUnder/./thread|TestBlockingCallsThrough|" +
		"TestATimeOut|TestAttachCycles|TestAttachNames|TestSameAs/m64/ptrace|" +
		"TestSnapshotLeaves|TestStopSignals|TestDescriptors",
	"internal/slow=TestADestructorIsSplit|TestOutsideTeardown",
	"internal/prove=TestProve",
	"internal/hosts=TestFramesInRun|TestFramesInAttach",
	"internal/corpus=TestCases/./gcc-O2",
}

// taggedSuites have the cases whose cause is found by way of the heap.
var taggedSuites = []string{"internal/corpus=TestCases/(atexit_frees_settings|c_worker_holds_context|cached_reference|" +
	"dead_vector|deleted_singleton|explicit_destructor_then|free_block_after|heap_pool_waits|two_owners_one|" +
	"worker_holds_vector|unload_key_destructor|lazy_logger_order)/gcc-O2"}

// newARM64 returns a machine with Debian's files, ortrace, and the project's test data where the tests look for it.
func newARM64(t *testing.T) *machine {
	root := fixture.ARM64(t, "root")
	m := newMachine(t, "arm64", "qemu-system-aarch64", "-M", "virt", "-smp", *cores, "-cpu", *processor,
		// With libraries at the same addresses in every process, QEMU translates them only once.
		"-append", "console=ttyAMA0 norandmaps init_on_alloc=0 "+bootFlags,
		"-device", "virtio-serial-device", "-device", "virtserialport,chardev=host")
	m.script.Port, m.compilers = "/dev/vport0p1", fixture.ARM64(t, "bin")
	for _, module := range []string{"virtio_ring", "virtio", "virtio_mmio", "virtio_console"} {
		path := "/modules/" + module + ".ko"
		if _, err := os.Stat(root + path); err == nil && *image == "" { // Otherwise it is built in.
			m.script.Modules = append(m.script.Modules, path)
		}
	}
	unneeded := regexp.MustCompile(`^/(boot|usr/include)|\.[ao]$|/(gconv|gcc|perl.*|linux-image.*)/|` +
		`bin/(aarch64-|gcc)|san\.so`)
	m.addTree("/", root, func(path string) bool { return !unneeded.MatchString(path) })
	m.addTree(fixture.Path(), fixture.Path(), func(path string) bool { return strings.Contains(path, "/testdata/") })
	m.add("/etc/passwd", executable, []byte("root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n"))
	for _, compiler := range []string{"cc", "c++", "gcc", "g++", "musl-gcc"} {
		m.add("/usr/bin/"+compiler, symlink, []byte("/init"))
	}
	m.install("/bin/ortrace", m.compile("build", "-ldflags=-w -E=main.start", "./cmd/ortrace"))
	// The host's compilers leave their results at the paths that the machine gives them.
	scratch := fixture.Dir(t)
	m.add(scratch, shared, nil)
	m.script.Env = []string{
		"PATH=/bin:/usr/bin", "HOME=/tmp", "TMPDIR=" + scratch, "ORTRACE_BIN=/bin/ortrace", "ORTRACE_EMULATED=1",
	}
	return m
}

func arm64Kernel(t *testing.T) string {
	if *image != "" {
		return *image
	}
	return only(t, fixture.ARM64(t, "root/boot/vmlinuz-*"))
}

func TestARM64(t *testing.T) { newARM64(t).runSuites(t, arm64Suites) }

func TestARM64WithTaggedPointers(t *testing.T) {
	m := newARM64(t)
	m.install("/lib/libtags.so", fixture.BuildWith(t, fixture.ARM64(t, "bin/gcc"), "testdata/tags.c", "-O2", "-shared", "-fPIC"))
	m.script.Env = append(m.script.Env, "LD_PRELOAD=/lib/libtags.so")
	m.runSuites(t, taggedSuites)
}

func (m *machine) runSuites(t *testing.T, suites []string) {
	if *suiteList != "" {
		suites = strings.Fields(*suiteList)
	}
	for _, suite := range suites {
		pkg, pattern, _ := strings.Cut(suite, "=")
		program := "/bin/" + filepath.Base(pkg) + ".test"
		m.install(program, m.compile("test", "-c", "-vet=off", "-ldflags=-w", "./"+pkg))
		m.add(fixture.Path(pkg), directory, nil)
		m.script.Commands = append(m.script.Commands, Command{
			Args: []string{program, "-test.v", "-test.parallel=1", "-test.run=" + pattern}, Dir: fixture.Path(pkg),
		})
	}
	for i, result := range m.boot(t, arm64Kernel(t)) {
		passed, skipped := strings.Count(result.Stdout, "--- PASS"), strings.Count(result.Stdout, "--- SKIP")
		t.Logf("%s: %d passed and %d were skipped in %v", suites[i], passed, skipped, result.Took)
		if result.Status != 0 || passed == 0 {
			t.Errorf("%s failed", suites[i])
		}
	}
}

func TestARM64TraceReadsTheSameHere(t *testing.T) {
	m, source := newARM64(t), fixture.Path("testdata", "cases", "atexit_frees_settings", "main.c")
	report := []string{"report", "--format", "json"}
	m.install("/bin/bad", fixture.BuildWith(t, fixture.ARM64(t, "bin/gcc"), source, "-I"+fixture.Path("testdata")))
	m.script.Commands = []Command{
		{Args: []string{"/bin/ortrace", "doctor"}},
		{Args: []string{"/bin/ortrace", "run", "-o", "/tmp/run.ortrace", "/bin/bad"}, Keep: "/tmp/run.ortrace"},
		{Args: append(append([]string{"/bin/ortrace"}, report...), "/tmp/run.ortrace")},
	}
	results := m.boot(t, arm64Kernel(t))
	if doctor := results[0]; doctor.Status != 0 || strings.Contains(doctor.Stdout, " NO ") {
		t.Errorf("doctor gave %+v", doctor)
	}
	path := filepath.Join(t.TempDir(), "run.ortrace")
	if err := os.WriteFile(path, results[1].Kept, 0o600); err != nil {
		t.Fatal(err)
	}
	here := fixture.Run(t, fixture.Ortrace(t), append(report, path)...)
	if diff := cmp.Diff(results[2].Stdout, here); diff != "" || !strings.Contains(here, `"static-order"`) {
		t.Errorf("the report (-there +here):\n%s\n%s", diff, here)
	}
}

func TestARM64UnderQemuUserSaysSo(t *testing.T) {
	m := &machine{T: t, goarch: "arm64"}
	ortrace := m.compile("build", "-ldflags=-w -E=main.start", "./cmd/ortrace")
	got := fixture.Exec(t, fixture.Need(t, "qemu-aarch64"), ortrace, "run", "true")
	if got.Status != 125 || !strings.Contains(got.Stderr, "qemu-user") {
		t.Errorf("got %+v", got)
	}
}
