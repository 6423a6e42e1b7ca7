package record

import "strings"

// Environment returns the environment that a process started with.
func Environment(pid int) []string { return strings.Split(new(newProcfs(pid)).read("environ"), "\x00") }

// command returns the process's command line without its secrets, and learns those of its environment.
func (p *process) command() []string {
	p.secrets.Learn(Environment(p.pid))
	return p.secrets.Command(Command(p.pid))
}
