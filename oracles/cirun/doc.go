// Package cirun tests ortrace as a CI job uses it: installed from a release, around a
// test suite, and through the GitHub action. It has no code but its tests.
package cirun
