// Package harmless tests, from the command line and on both back ends, that a
// traced program behaves as it would untraced, and is followed wherever it goes.
package harmless
