// Package layout holds the tests of which package may import which. docs/architecture.md has the reasons.
package layout
