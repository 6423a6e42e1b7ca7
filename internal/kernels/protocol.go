package kernels

import "time"

// Script is what the first process of a machine reads from /script.json.
type Script struct {
	// Modules are loaded first. They make the device at Port, over which the machine talks to its host.
	Modules  []string
	Port     string
	Env      []string
	Commands []Command
}

// Command is run in Dir. If it leaves a file at Keep, that is sent back.
type Command struct {
	Args      []string
	Dir, Keep string
}

// Message is what a machine sends: how a command went, or a request that the host run a compiler.
type Message struct {
	Result  *Result
	Compile *Command
}

// Result is how a command or a compiler ended, with the file that it was to keep.
type Result struct {
	Status         int
	Stdout, Stderr string
	Kept           []byte
	Took           time.Duration
}
