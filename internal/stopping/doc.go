// Package stopping tests what ortrace records of a program that stops before exit: at a signal, or in shutdown calls.
package stopping
