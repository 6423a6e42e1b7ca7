package trace

// A location is stored once however often stacks repeat it, so a few bytes can stand for millions of frames.
// A reader cuts what it hands out to sizes far beyond those of any program's, which bounds every walk over a stack.
const (
	maxInlined     = 256
	maxStackFrames = 2 * maxList
)

// limit keeps the innermost frames, and the function that holds them.
func (l *Location) limit() {
	if n := len(l.Frames); n > maxInlined {
		l.Frames = append(l.Frames[:maxInlined-1:maxInlined-1], l.Frames[n-1])
	}
}

func (s *Stack) limit() {
	frames := 0
	for i, l := range s.Locations {
		frames += len(l.Frames)
		if frames > maxStackFrames {
			s.Locations, s.Complete = s.Locations[:i], false
			return
		}
	}
}
