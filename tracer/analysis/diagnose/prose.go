package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// The files named prose*.go turn facts into sentences. Only they write for the reader, and they decide
// nothing: they never see a draft, which holds the class, the severity and the claim.

// fact is what a rule has found: the parties, and which variant of its bug this is.
type fact interface {
	// tell gives a finding its title, summary, steps, fix and the names of its parties.
	tell(w *wording)
}

// wording is the text of one finding as it is written, with the process in which to look up the circumstances.
type wording struct {
	*process
	trace.Finding
	// blamed reports a fact that is held to be the cause of the crash.
	blamed bool
}

// tell returns the text of a finding. That of one which is blamed for the crash ends with the crash.
func tell(p *process, f fact, blamed bool) trace.Finding {
	w := &wording{process: p, Finding: trace.Finding{PID: p.PID, Command: p.Command}, blamed: blamed}
	f.tell(w)
	if blamed {
		w.Meanwhile = w.meanwhile(w.victim.Thread)
		w.add(w.stopStep(), w.crashed())
		entry, _ := w.strippedEntry()
		w.name(firstOf(w.failing()).frame.Function, entry.frame.Function)
		w.name(callParties(w.victim.Call)...)
		w.name(routine(w.victim.Thread))
	}
	if _, unloaded := f.(unloadedUse); unloaded {
		w.adviseAddon()
	}
	return w.Finding
}

// say adds a sentence to the summary, and gives it a capital if it starts with a word of ours.
func (w *wording) say(format string, args ...any) {
	w.write("%s", capital(fmt.Sprintf(format, args...)))
}

// write adds a sentence as it is, unless it is empty. It is for one that starts with a name from the program.
func (w *wording) write(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); text != "" {
		w.Summary = strings.TrimPrefix(w.Summary+" "+text, " ")
	}
}

func (w *wording) sayDied() { w.write("%s", w.died()) }

// add appends the steps that have a text.
func (w *wording) add(steps ...trace.Step) {
	for _, s := range steps {
		if s.Text != "" {
			w.Evidence = append(w.Evidence, s)
		}
	}
}

// name adds the names by which a suppression may match the finding. The first identifies the bug best.
func (w *wording) name(parties ...string) {
	for _, party := range parties {
		if party != "" && party != "??" && !slices.Contains(w.Parties, party) {
			w.Parties = append(w.Parties, party)
		}
	}
}

// list names threads in a sentence, and makes parties of those that it names.
func (w *wording) list(threads ...*timeline.Thread) string {
	const shown = 2
	names := make([]string, len(threads))
	for i, t := range threads[:min(len(threads), shown)] {
		names[i] = thread(t)
		w.name(routine(t))
	}
	return describe.Some(names, shown)
}

// capital starts a sentence with a phrase of ours. A name from the program keeps its case.
func capital(text string) string {
	for _, word := range []string{"the ", "a ", "thread ", "exit ", "key ", "it "} {
		if strings.HasPrefix(text, word) {
			return strings.ToUpper(text[:1]) + text[1:]
		}
	}
	return text
}

// signal names what ended the victim.
func (w *wording) signal() string {
	if w.end.Reason == trace.CaptureSignal {
		return trace.SignalName(w.end.Signal)
	}
	return "a caught signal"
}

// died is the sentence on how the process died.
func (w *wording) died() string {
	if w.end.Reason != trace.CaptureSignal {
		return fmt.Sprintf("The process crashed there, and its signal handler exited with status %d.", w.Outcome.Code)
	}
	if t := w.thrown(); t != nil {
		return fmt.Sprintf("The process died there with %s, after an uncaught %s.", w.signal(), short(t.Type))
	}
	if message := strings.Join(strings.Fields(w.end.Message), " "); message != "" {
		// An assertion starts with the program, the file and the whole signature of the function.
		if i := strings.Index(message, "Assertion"); i > 0 {
			message = message[i:]
		}
		message = strings.TrimSuffix(clip(message, 160), ".")
		return fmt.Sprintf("The process died there with %s: %s.", w.signal(), message)
	}
	return fmt.Sprintf("The process died there with %s.", w.signal())
}

// maxExplanation bounds the summary and the evidence together, in characters, with a line break after each.
const maxExplanation = 1500

// fit cuts a finding's texts to maxExplanation. The longest give way, so that every step keeps its start.
func fit(f *trace.Finding) {
	texts := []*string{&f.Summary}
	for i := range f.Evidence {
		texts = append(texts, &f.Evidence[i].Text)
	}
	for limit := maxExplanation; ; limit -= max(limit/16, 1) {
		total := 0
		for _, text := range texts {
			total += min(utf8.RuneCountInString(*text), limit) + 1
		}
		if total <= maxExplanation || limit == 1 {
			for _, text := range texts {
				*text = clip(*text, limit)
			}
			return
		}
	}
}
