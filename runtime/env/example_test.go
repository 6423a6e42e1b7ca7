//go:build linux && cgo

package env_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ortrace/ortrace/runtime/env"
	"github.com/ortrace/ortrace/runtime/pool"
)

func Example() {
	e, err := env.Acquire(env.Options{Pools: []pool.Options{{Name: "compute", Workers: 2}}})
	if err != nil {
		log.Fatal(err)
	}
	scratch, err := env.NewKey(e, func(b []byte) { fmt.Println("freed", len(b), "bytes") })
	if err != nil {
		log.Fatal(err)
	}
	session, err := e.NewSession(env.Options{})
	if err != nil {
		log.Fatal(err)
	}

	// The session keeps the Env alive, so the order of releases does not matter.
	fmt.Println("released the Env:", e.Release())

	compute, err := session.Pool("compute")
	if err != nil {
		log.Fatal(err)
	}
	pool.Submit(context.Background(), compute, func(context.Context) (any, error) {
		return nil, scratch.Set(make([]byte, 4096))
	})
	fmt.Println("released the session:", session.Release())
	// Output:
	// released the Env: <nil>
	// freed 4096 bytes
	// released the session: <nil>
}
