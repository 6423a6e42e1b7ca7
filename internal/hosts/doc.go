// Package hosts tests ortrace on programs that Python and Node run. It has only tests.
package hosts
