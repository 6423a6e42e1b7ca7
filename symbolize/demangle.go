package symbolize

import (
	"regexp"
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
	name = demangle.Filter(name, demangle.NoParams, demangle.NoEnclosingParams, demangle.MaxLength(14))
	return noise.Replace(name)
}
