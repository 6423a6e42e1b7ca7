package probe

// A sanitizer may print a whole stack at once, which takes several probes to read.
const (
	// PrintPiece is the length of the text that each is sure to get.
	PrintPiece   = MaxText - 1
	reportPieces = 16
)

// sanitizerReports probes the hook to which every sanitizer shows what it prints. A healthy run prints nothing.
func (f *finder) sanitizerReports() {
	hook, ok := f.binary.Exported("__sanitizer_on_print")
	if !ok {
		return
	}
	fn := f.code().Opening(hook.Addr)
	r := want(Print)
	r.text = fn.Arg(0)
	first := f.atEntry(fn, r.withStack())
	if first == nil {
		return
	}
	for piece := int64(1); piece < reportPieces; piece++ {
		text := *first.Text
		text.Add += piece * PrintPiece
		f.Probes = append(f.Probes, &Probe{Kind: Print, Addr: first.Addr, Fetch: []Fetch{{Add: piece}}, Text: &text})
	}
}
