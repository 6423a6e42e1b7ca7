package record

import "strings"

// command returns the process's command line without its secrets, and learns those of its environment.
func (p *process) command() []string {
	p.secrets.Learn(strings.Split(p.read("environ"), "\x00"))
	return p.secrets.Command(Command(p.pid))
}
