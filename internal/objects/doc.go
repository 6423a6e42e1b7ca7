// Package objects tests end to end that runtime objects show in traces.
package objects
