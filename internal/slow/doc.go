// Package slow tests the answers to "why is stopping so slow?": samples inside teardown, and the critical path.
package slow
