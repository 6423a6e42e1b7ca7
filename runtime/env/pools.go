//go:build linux && cgo

package env

import (
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/runtime/internal/sched"
	"github.com/ortrace/ortrace/runtime/pool"
	"github.com/ortrace/ortrace/runtime/thread"
)

// pools holds what an Env or a session owns, in order of creation.
type pools []namedPool

type namedPool struct {
	name string
	*sched.Pool
}

func (o Options) check() error {
	seen := map[string]bool{}
	for _, p := range o.Pools {
		if seen[p.Name] {
			return fmt.Errorf("env: %w: two pools are called %q", thread.ErrInvalid, p.Name)
		}
		seen[p.Name] = true
	}
	return nil
}

// start stops at the first failure, and leaves the earlier pools for close.
func (ps *pools) start(opts Options, owner sched.Owner, caller uintptr) error {
	for _, o := range opts.Pools {
		p, err := sched.New(sched.Options(o), owner, caller)
		if err != nil {
			return err
		}
		*ps = append(*ps, namedPool{o.Name, p})
	}
	return nil
}

func (ps *pools) find(name string) (*pool.Pool, error) {
	for _, p := range *ps {
		if p.name == name {
			return (*pool.Pool)(p.Pool), nil
		}
	}
	return nil, fmt.Errorf("%w: %q", ErrNoPool, name)
}

func (ps *pools) close(caller uintptr) {
	for _, p := range slices.Backward(*ps) {
		p.Shut(caller)
		p.Join(caller)
	}
}
