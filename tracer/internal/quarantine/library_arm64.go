package quarantine

import _ "embed" // For the library.

//go:embed quarantine_arm64.so
var library []byte
