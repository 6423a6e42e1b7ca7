package evidence

import (
	"bytes"
	"encoding/binary"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/ortrace/ortrace/symbolize/unwind"
)

// A library that finds a fatal error prints a message and then aborts. No tracer can afford to watch every write, but
// the functions that report the error are still on the stack, and still have the message in hand. They are known by
// their names. Each register and local variable of theirs is tried as a pointer to a sentence, which may follow a small
// header as in a string class or a log record. Earlier messages leave stale pointers behind, but the one being reported
// has been passed from call to call, and so is the sentence that the most pointers lead to. Qt frees its
// message before it aborts. What is left then is the format, which the code that called the reporter passes.

const (
	// maxReporters is how far from the top of the stack, not counting libc's frames, a reporting function may be.
	maxReporters = 8
	// maxFrameBytes bounds what is read of one frame, and maxHeader the bytes between a pointer and its text.
	maxFrameBytes, maxHeader = 1024, 24
	maxLastWords             = 1024
)

var (
	reporterName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)fatal|panic|assert|LogMessage|(^|_|::)(die|fail(ed)?|abort|logv?)($|_|::)`)
	})
	formatVerb = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`%[-#0-9.*lhz]*[sdiuxpvf]|\{\}`) })
)

// LastWords returns the message that the thread which took the fatal signal was reporting, or "".
func LastWords(s *Scene) string {
	i := slices.IndexFunc(s.Threads, func(t *Thread) bool { return t.TID == s.Capture.TID })
	if i < 0 || s.Capture.Memory == nil || !isDeliberate(s.Capture.Signal) {
		return ""
	}
	p := newProgram(s.Space, s.Capture.Memory)
	reporters, caller := p.reporters(s.Threads[i].Frames)
	if message := p.messageInHand(reporters); message != "" || caller == nil {
		return message
	}
	return p.messagePassedBy(caller)
}

func (p *program) messageInHand(reporters []unwind.Frame) string {
	votes, best := map[string]int{}, ""
	for _, frame := range reporters {
		for _, pointer := range p.inHand(&frame) {
			sentence := p.sentenceAt(pointer)
			// A format is still to be filled in, and the result is the better answer.
			if sentence == "" || formatVerb().MatchString(sentence) {
				continue
			}
			votes[sentence]++
			if votes[sentence] > votes[best] {
				best = sentence
			}
		}
	}
	// A message is often there twice, and the longer form says where it came from.
	longest := best
	for sentence := range votes {
		if best != "" && strings.HasSuffix(sentence, best) && len(sentence) > len(longest) {
			longest = sentence
		}
	}
	return longest
}

// messagePassedBy returns the constant sentence among the arguments of a frame's call, or "".
func (p *program) messagePassedBy(caller *unwind.Frame) string {
	start, _, _ := p.Extent(caller.PC - 1)
	site := p.reader.At(start, caller.PC, true, frameBudget)
	if site == nil {
		return ""
	}
	for _, argument := range site.Args {
		if addr, exact := argument.Exact(); exact && p.isConstant(addr) && p.sentenceAt(addr) != "" {
			return p.sentenceAt(addr)
		}
	}
	return ""
}

// isDeliberate reports whether a program ends itself with a signal: by abort, a breakpoint or a trap instruction.
func isDeliberate(signal int) bool {
	const sigILL, sigTRAP, sigABRT = 4, 5, 6
	return signal == sigILL || signal == sigTRAP || signal == sigABRT
}

// reporters returns the program's innermost frames, up to the last that is named like a reporter of errors,
// and the frame that called that one, if any.
func (p *program) reporters(frames []unwind.Frame) (reporters []unwind.Frame, caller *unwind.Frame) {
	var own []unwind.Frame
	end := 0
	for _, frame := range frames {
		if frame.Signal || frame.Guessed || len(own) == maxReporters {
			break
		}
		if !p.own(frame.PC - 1) {
			continue
		}
		own = append(own, frame)
		im, addr := p.file(frame.PC - 1)
		name := im.Binary.Name(addr)
		if reporterName().MatchString(name) {
			end = len(own)
		} else if name != "" && end > 0 {
			break
		}
	}
	if 0 < end && end < len(own) {
		caller = &own[end]
	}
	return own[:end], caller
}

// inHand returns the words that a frame holds, and the words that those point to.
func (p *program) inHand(frame *unwind.Frame) []uint64 {
	var words []uint64
	for _, reg := range p.space.Arch.CalleeSaved {
		if value, ok := frame.Regs.Get(reg); ok {
			words = append(words, value)
		}
	}
	sp, _ := frame.Regs.Get(p.space.Arch.SP)
	for slot := sp; slot < min(frame.CFA, sp+maxFrameBytes); slot += p.wordSize() {
		value, _ := p.word(slot)
		words = append(words, value)
	}
	for _, object := range words {
		for member := range uint64(2) {
			if value, ok := p.word(object + member*p.wordSize()); ok {
				words = append(words, value)
			}
		}
	}
	return words
}

// sentenceAt returns the sentence that starts at addr or after a header there, or "".
func (p *program) sentenceAt(addr uint64) string {
	if int64(addr) <= 0 {
		return ""
	}
	data := make([]byte, maxHeader+2*maxLastWords)
	n, _ := p.memory.ReadAt(data, int64(addr))
	data = data[:max(n, 0)]
	// Constants lie side by side, so one that follows a pointer's target has nothing to do with it.
	header := maxHeader
	if p.isConstant(addr) {
		header = 0
	}
	for start := 0; start <= header && start < len(data); start += 4 {
		for _, text := range []string{narrowText(data[start:]), wideText(data[start:])} {
			if isSentence(text) {
				return strings.TrimSpace(text)
			}
		}
	}
	return ""
}

func (p *program) isConstant(addr uint64) bool {
	im, addr := p.file(addr)
	if im == nil {
		return false
	}
	for _, segment := range im.Binary.Segments() {
		if addr-segment.Addr < segment.Size {
			return !segment.Write
		}
	}
	return false
}

// narrowText returns the C string at the start of data, or "" if it does not end there.
func narrowText(data []byte) string {
	text, _, ended := bytes.Cut(data, []byte{0})
	if !ended {
		return ""
	}
	return string(text)
}

// wideText is narrowText for UTF-16, which Qt uses.
func wideText(data []byte) string {
	var units []uint16
	for ; len(data) >= 2; data = data[2:] {
		unit := binary.LittleEndian.Uint16(data)
		if unit == 0 {
			return string(utf16.Decode(units))
		}
		units = append(units, unit)
	}
	return ""
}

// isSentence tells a message from a name, a path and data that is no text.
func isSentence(text string) bool {
	unprintable := func(r rune) bool { return r == utf8.RuneError || !unicode.IsGraphic(r) && r != '\n' && r != '\t' }
	if len(strings.Fields(text)) < 3 || strings.ContainsFunc(text, unprintable) {
		return false
	}
	return text[0] < utf8.RuneSelf
}
