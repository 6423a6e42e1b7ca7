package describe

import (
	"strings"
)

// nameWidth is the length beyond which a name loses its template arguments.
const nameWidth = 72

var plainSpelling = strings.NewReplacer(
	"std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >", "std::string",
	"std::__cxx11::", "std::", "std::__1::", "std::", "[abi:cxx11]", "", "(anonymous namespace)::", "",
)

// Short shortens a C++ or Rust name. It drops what programmers do not write, and then
// replaces template arguments and parameters with "...", the deepest first, until the name fits a line.
func Short(name string) string {
	name = plainSpelling.Replace(name)
	for depth := 3; depth >= 0 && len(name) > nameWidth; depth-- {
		name = elide(name, depth)
	}
	return Clip(name, 2*nameWidth)
}

// Brief is [Short] for a name in a sentence or a narrow column. It also drops outer scopes, down to the last two.
func Brief(name string) string {
	const briefWidth = 40
	if strings.HasPrefix(name, madeBy) {
		return name
	}
	name = Short(name)
	var scopes []int
	for i, depth := 0, 0; i < len(name); i++ {
		switch {
		case name[i] == '<' || name[i] == '(' || name[i] == '{':
			depth++
		case name[i] == '>' || name[i] == ')' || name[i] == '}':
			depth--
		case depth == 0 && strings.HasPrefix(name[i:], "::"):
			scopes = append(scopes, i+len("::"))
		}
	}
	start := 0
	for ; len(name)-start > briefWidth && len(scopes) > 1; scopes = scopes[1:] {
		start = scopes[0]
	}
	if n := len(scopes); len(name)-start > briefWidth && n > 0 && strings.HasPrefix(name[scopes[n-1]:], "~") {
		start = scopes[n-1] // A destructor names its class.
	}
	return name[start:]
}

// elide replaces what is nested in more than keep brackets.
func elide(name string, keep int) string {
	if keep == 0 && strings.HasPrefix(name, "<") {
		return name // In Rust's <Type as Trait>::method, the brackets hold the name itself.
	}
	var b strings.Builder
	depth, start := 0, 0
	for i := 0; i < len(name); i++ {
		// The brackets of operator<< and of -> open and close nothing.
		if strings.HasSuffix(name[:i], "operator") || name[i] == '-' {
			i = len(name) - len(strings.TrimLeft(name[i:], "<>=-"))
			if i == len(name) {
				break
			}
		}
		switch name[i] {
		case '<', '(':
			depth++
			if depth == keep+1 {
				b.WriteString(name[start : i+1])
				start = i + 1
			}
		case '>', ')':
			depth--
			if depth == keep && i-start > len("...") {
				b.WriteString("...")
				start = i
			}
		}
	}
	if depth != 0 {
		return name
	}
	return b.String() + name[start:]
}
