// Package oracles holds the tests that need a heavy module: a browser's driver, or another reader of one of ortrace's
// formats. They are a module of their own, so that a program which imports ortrace inherits none of those.
package oracles
