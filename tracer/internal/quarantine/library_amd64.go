package quarantine

import _ "embed" // For the library.

//go:embed quarantine_amd64.so
var library []byte
