package layout

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/ortrace/ortrace/"

var promised = []string{"tracer", "tracer/trace", "runtime/thread", "runtime/pool", "runtime/env"}

type group struct {
	name string
	// trees are the folders of the group, and uses the other groups that it may import.
	trees, uses []string
}

// groups are searched in order, so a folder stands before the folder that holds it.
var groups = []group{
	{"vocabulary", []string{"tracer/trace", "tracer/internal/libcname"}, nil},
	{"analysis", []string{"tracer/analysis"}, []string{"vocabulary"}},
	{"presentation", []string{"ui"}, []string{"vocabulary", "analysis"}},
	{"symbols", []string{"symbolize"}, nil},
	{"pruning", []string{"tracer/internal/bounded"}, []string{"vocabulary", "analysis"}},
	{"capture", []string{"tracer", "bpf", "internal/heap"}, []string{"vocabulary", "symbols", "pruning"}},
	{"runtime", []string{"runtime"}, nil},
	{"command", []string{"cmd"}, []string{"vocabulary", "capture", "analysis", "presentation"}},
}

// captureLayers orders tracer/internal from the top down. A package imports only from the layers below its own.
var captureLayers = [][]string{
	{"agent"},
	{"record", "bounded"},
	{"ebpf", "ptrace"},
	{"evidence"},
	{"inspect", "interpreter"},
	{"tracee", "addrspace"},
	{"backend"},
	{"probe"},
	{"quarantine", "secret", "libcname"},
}

func within(pkg, tree string) bool { return pkg == tree || strings.HasPrefix(pkg, tree+"/") }

func groupOf(pkg string) (group, bool) {
	for _, g := range groups {
		if slices.ContainsFunc(g.trees, func(tree string) bool { return within(pkg, tree) }) {
			return g, true
		}
	}
	return group{}, false
}

// productImports maps each package of the product to the packages of this module that it imports on any system.
func productImports(t *testing.T) map[string][]string {
	imports := map[string][]string{}
	err := fs.WalkDir(os.DirFS("../.."), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if slices.Contains([]string{"testdata", "node_modules", ".git"}, entry.Name()) && entry.IsDir() {
			return fs.SkipDir
		}
		pkg := path.Dir(name)
		if _, ok := groupOf(pkg); !ok || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../../"+name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		list := imports[pkg]
		for _, spec := range file.Imports {
			full, _ := strconv.Unquote(spec.Path.Value)
			if imported, ok := strings.CutPrefix(full, module); ok && !slices.Contains(list, imported) {
				list = append(list, imported)
			}
		}
		imports[pkg] = list
		return nil
	})
	if err != nil || len(imports["tracer"]) == 0 {
		t.Fatalf("cannot read the tree: %v", err)
	}
	return imports
}

func TestGroupsImportOneWay(t *testing.T) {
	for pkg, imports := range productImports(t) {
		from, _ := groupOf(pkg)
		for _, imported := range imports {
			to, ok := groupOf(imported)
			switch {
			case !ok:
				t.Errorf("%s imports %s, which is in no group", pkg, imported)
			case to.name != from.name && !slices.Contains(from.uses, to.name):
				t.Errorf("%s imports %s, but %s may not use %s", pkg, imported, from.name, to.name)
			}
		}
	}
}

// layerOf gives the folder of tracer/internal that holds a package, and its place in captureLayers or -1.
func layerOf(pkg string) (folder string, layer int) {
	rest, ok := strings.CutPrefix(pkg, "tracer/internal/")
	if !ok {
		return "", -1
	}
	folder, _, _ = strings.Cut(rest, "/")
	return folder, slices.IndexFunc(captureLayers, func(names []string) bool { return slices.Contains(names, folder) })
}

func TestCaptureImportsDownwards(t *testing.T) {
	for pkg, imports := range productImports(t) {
		folder, layer := layerOf(pkg)
		if folder == "" {
			continue
		}
		if layer < 0 {
			t.Errorf("%s has no place in captureLayers", pkg)
		}
		for _, imported := range imports {
			if other, below := layerOf(imported); other != "" && other != folder && below <= layer {
				t.Errorf("%s imports %s, which does not stand below it", pkg, imported)
			}
		}
	}
}

// A package that is not promised stands outside internal/ only if Go would otherwise hide it from one of its users.
func TestOnlyNeededPackagesAreImportable(t *testing.T) {
	imports := productImports(t)
	needed := map[string]bool{"runtime/capi": true, "cmd/ortrace": true} // These are programs.
	for pkg, list := range imports {
		for _, imported := range list {
			top, _, _ := strings.Cut(imported, "/")
			needed[imported] = needed[imported] || !within(pkg, top)
		}
	}
	for pkg := range imports {
		hidden := slices.Contains(strings.Split(pkg, "/"), "internal")
		if !hidden && !needed[pkg] && !slices.Contains(promised, pkg) {
			t.Errorf("%s is used only inside its own tree, so it belongs under internal/", pkg)
		}
	}
}
