//go:build amd64 || arm64

package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/ortrace/ortrace/tracer"
)

// byteSize is the value of --max-size, or 0 for no limit.
type byteSize int64

var sizeUnits = map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30}

func (s *byteSize) Set(value string) error {
	unit := strings.TrimLeft(value, "0123456789.")
	number, err := strconv.ParseFloat(strings.TrimSuffix(value, unit), 64)
	scale := sizeUnits[strings.TrimSuffix(strings.ToLower(strings.TrimSpace(unit)), "b")]
	if err != nil || scale == 0 {
		return errors.New("give a size such as 5MB, 500kB or 1GiB")
	}
	*s = byteSize(min(number*scale, 1<<62))
	if *s < tracer.MinSize {
		return fmt.Errorf("it has to be at least %dkB", tracer.MinSize/1000)
	}
	return nil
}

func (s *byteSize) String() string { return strconv.FormatInt(int64(*s), 10) }

func (*byteSize) Type() string { return "size" }

// leavesRoom reports whether a file fits beside a finished trace, which takes less than two thirds of the limit.
func (s byteSize) leavesRoom(bytes int) bool { return s == 0 || byteSize(bytes) <= s/3 }
