// Package corpus holds the tests that grade ortrace on whole programs: the bugs
// in testdata/cases and the correct programs in testdata/healthy. It is
// internal to ortrace. testdata/cases.md gives the format and the switches.
package corpus
