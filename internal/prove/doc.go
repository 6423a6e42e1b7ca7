// Package prove holds the end-to-end tests of "ortrace run --prove" and of sanitizer builds.
package prove
