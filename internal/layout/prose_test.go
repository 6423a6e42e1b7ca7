package layout

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var (
	// formatters are the packages that make text for a reader.
	formatters = []string{"fmt", module + "tracer/analysis/describe"}
	// proseEntries is all that the rest of diagnose may know of its prose, with the file that may. A rule only holds facts.
	proseEntries = map[string]string{"fact": "*", "tell": "diagnose.go", "fit": "diagnose.go", "account": "failure.go"}
)

// In diagnose the files named prose*.go write the sentences, and the others decide.
func TestFactsStandApartFromWords(t *testing.T) {
	positions, files, uses := readDiagnose(t)
	fileOf := func(at token.Pos) string { return filepath.Base(positions.Position(at).Filename) }
	isProse := func(at token.Pos) bool { return strings.HasPrefix(fileOf(at), "prose") }

	for name, object := range uses {
		if object.Pkg() == nil {
			continue
		}
		from, at := object.Pkg().Path(), positions.Position(name.Pos())
		ofProse := from == "diagnose" && isProse(object.Pos())
		allowed, _ := filepath.Match(proseEntries[name.Name], fileOf(name.Pos()))
		switch {
		case isProse(name.Pos()):
			if from == "diagnose" && strings.Contains(object.Type().String(), "diagnose.draft") {
				t.Errorf("%s: %s gives prose a draft, which only a rule may decide on", at, name)
			}
		case slices.Contains(formatters, from), ofProse && !allowed:
			t.Errorf("%s: %s makes words, which belong in a file named prose*.go", at, name)
		}
	}
	for _, file := range files {
		if isProse(file.Pos()) {
			continue
		}
		for _, text := range sentences(file) {
			t.Errorf("%s: %s belongs in a file named prose*.go", positions.Position(text.Pos()), text.Value)
		}
	}
}

// sentences returns a file's strings of several words. A judgement is for the reader of the
// rule and is never shown, and a raw string is a pattern.
func sentences(file *ast.File) []*ast.BasicLit {
	const longestName = 3 // as in "at interpreter shutdown", which a rule looks for
	var found []*ast.BasicLit
	ast.Inspect(file, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.CallExpr:
			return types.ExprString(n.Fun) != "judgement"
		case *ast.BasicLit:
			if strings.HasPrefix(n.Value, `"`) && len(strings.Fields(n.Value)) > longestName {
				found = append(found, n)
			}
		}
		return true
	})
	return found
}

// readDiagnose returns the source of that package, with what each name in it refers to.
func readDiagnose(t *testing.T) (*token.FileSet, []*ast.File, map[*ast.Ident]types.Object) {
	positions := token.NewFileSet()
	names, _ := filepath.Glob("../../tracer/analysis/diagnose/*.go")
	var files []*ast.File
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(positions, name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	info := &types.Info{Uses: map[*ast.Ident]types.Object{}}
	config := types.Config{Importer: importer.ForCompiler(positions, "source", nil)}
	if _, err := config.Check("diagnose", positions, files, info); err != nil || len(files) == 0 {
		t.Fatalf("cannot read the rules: %v", err)
	}
	return positions, files, info.Uses
}
