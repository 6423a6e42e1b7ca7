package diagnose

import (
	"slices"
	"strings"
)

// filter returns the items that match, and leaves the list as it is.
func filter[T any](all []T, match func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !match(item) })
}

// find returns the first item that matches, or zero.
func find[T any](all []T, match func(T) bool) (found T) {
	if i := slices.IndexFunc(all, match); i >= 0 {
		return all[i]
	}
	return found
}

func oneOf(names ...string) func(string) bool {
	return func(name string) bool { return slices.Contains(names, name) }
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// last sorts what it is true of after the rest.
func last(is bool) int {
	if is {
		return 1
	}
	return 0
}

// firstOf returns the first item, or zero.
func firstOf[T any](all []T) (first T) {
	if len(all) > 0 {
		return all[0]
	}
	return first
}
