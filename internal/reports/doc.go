// Package reports tests what the reports say about real programs, from the command line.
package reports
