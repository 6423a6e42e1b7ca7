package symbolize

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/ianlancetaylor/demangle"
)

// cloneSuffix matches what compilers append to a part or a copy of a function, and to a local static.
var cloneSuffix = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([\w$]+?)(\.(cold|isra|constprop|part|lto_priv|localalias|llvm|__uniq|specialized|[0-9]+))+$`)
})

// noise is what a demangled name has and the same name from DWARF does not.
var noise = strings.NewReplacer("[abi:cxx11]", "", "()::", "::", "() const::", "::")

// Demangle returns the qualified name for a C++ or Rust symbol, with template
// arguments but without parameters, a hash or a suffix such as .cold.
func Demangle(name string) string {
	if strings.Contains(name, ".") {
		name = cloneSuffix().ReplaceAllString(name, "$1")
	}
	if !strings.HasPrefix(name, "_Z") && !strings.HasPrefix(name, "_R") {
		return name
	}
	// Substitutions let a short symbol expand exponentially: stop at 16 KiB.
	options := []demangle.Option{demangle.NoParams, demangle.NoEnclosingParams, demangle.MaxLength(14)}
	if body, isRust := strings.CutPrefix(name, "_R"); isRust {
		if plain, err := demangle.ToString("_R"+endEmptyNames(body), options...); err == nil {
			return noise.Replace(plain)
		}
	}
	return noise.Replace(demangle.Filter(name, options...))
}

// rustToken matches, in a Rust v0 symbol, a back reference, the length of a name, or anything else that holds digits
// or could be taken for the start of one of those: a namespace, a disambiguator, a lifetime, a binder or a constant.
var rustToken = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?s:B[[:alnum:]]*_|0_?|[1-9][0-9]*_?|N.|[sLG][[:alnum:]]*_|(K[a-z]n?|j)[0-9a-f]+_|.)`)
})

const base62 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

// endEmptyNames puts the optional underscore after each empty name in a Rust v0 symbol. A closure has such a name,
// written "0", and the demangler wrongly reads on into the length of the next. Back references count bytes, and so
// move with what they refer to.
func endEmptyNames(symbol string) string {
	var out strings.Builder
	moved := map[int]int{}
	for at := 0; at < len(symbol); {
		moved[at] = out.Len()
		token := rustToken().FindString(symbol[at:])
		if length, err := strconv.Atoi(strings.TrimSuffix(token, "_")); err == nil {
			token = symbol[at : at+len(token)+min(length, len(symbol)-at-len(token))]
		}
		at += len(token)
		switch {
		case token == "0":
			token = "0_"
		case len(token) > 1 && token[0] == 'B':
			token = "B" + formatOffset(moved[parseOffset(token[1:len(token)-1])]) + "_"
		}
		out.WriteString(token)
	}
	return out.String()
}

// parseOffset reads a number that is written one less in base 62, or as nothing for 0.
func parseOffset(digits string) int {
	if digits == "" {
		return 0
	}
	n := 0
	for _, digit := range digits {
		n = 62*n + strings.IndexRune(base62, digit)
	}
	return n + 1
}

func formatOffset(n int) string {
	if n == 0 {
		return ""
	}
	digits := string(base62[(n-1)%62])
	for n = (n - 1) / 62; n > 0; n /= 62 {
		digits = string(base62[n%62]) + digits
	}
	return digits
}
