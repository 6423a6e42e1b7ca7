package ptrace

import "github.com/ortrace/ortrace/tracer/internal/backend"

// clockStep is the resolution of this back end's times, in nanoseconds. A stop takes
// twenty times as long, so finer digits would be noise, and noise does not compress.
const clockStep = 1 << 10

func clock() int64 { return backend.Now() &^ (clockStep - 1) }
