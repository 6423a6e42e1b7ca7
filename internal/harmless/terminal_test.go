package harmless

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"golang.org/x/sys/unix"
)

// interactiveShell starts bash, with job control, on a new terminal.
func interactiveShell(t *testing.T) *process {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		fixture.Missing(t, "there are no pseudo-terminals: "+err.Error())
	}
	if err := unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	number, _ := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	slave, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer slave.Close()
	p := command(t, "env", "--default-signal", "PS1=prompt>", "LC_ALL=C", "HISTFILE=", fixture.Need(t, "bash"), "--norc", "--noediting", "-i")
	p.Stdin, p.Stdout, p.Stderr = slave, slave, slave
	p.SysProcAttr.Setsid, p.SysProcAttr.Setctty = true, true
	return p.startOn(master, master)
}

func TestJobControl(t *testing.T) {
	program := fixture.Build(t, "testdata/terminal.c")
	eachBackend(t, func(t *testing.T, backend string) {
		args, _ := ortrace(t, "run", backend, program)
		shell := interactiveShell(t)
		shell.expect("prompt>")
		for _, step := range [][2]string{
			{strings.Join(args, " ") + "\n", "in the foreground"},
			{"one\n", "got one"},
			{"\x1a", "Stopped"}, // Ctrl-Z
			{"", "prompt>"},
			{"fg\n", "continued"},
			{"two\n", "got two"},
			{"\x1a", "Stopped"},
			{"", "prompt>"},
			{"fg\n", "continued"},
			{"\x03", "interrupt"}, // Ctrl-C
			{"three\n", "got three"},
			{"\x04", "prompt>"}, // Ctrl-D
			{"echo status $?\n", "status 6"},
		} {
			if _, err := io.WriteString(shell.input, step[0]); err != nil {
				t.Fatal(err)
			}
			shell.expect(step[1])
		}
		if n := strings.Count(shell.String(), "interrupt\r"); n != 1 {
			t.Errorf("Ctrl-C arrived %d times:\n%s", n, shell)
		}
	})
}
