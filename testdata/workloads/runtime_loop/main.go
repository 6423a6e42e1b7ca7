//go:build linux && cgo

// Command runtime_loop times the loop of runtime_calls.cc from Go, and prints the same figures.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/ortrace/ortrace/runtime/pool"
)

const items, calls = 1024, 50000

func main() {
	p, err := pool.New(pool.Options{Workers: 1})
	if err != nil {
		log.Fatal(err)
	}
	values := make([]uint64, items)
	mix := func(lo, hi int) error {
		chunk := values[lo:hi]
		for i, x := range chunk {
			chunk[i] = (x^x>>29)*6364136223846793005 + 1
		}
		return nil
	}
	var start time.Time
	for range 2 { // the first round warms up
		start = time.Now()
		for range calls {
			if err := p.ParallelFor(context.Background(), items, 0, mix); err != nil {
				log.Fatal(err)
			}
		}
	}
	elapsed := time.Since(start)
	var sum uint64
	for _, value := range values {
		sum += value
	}
	fmt.Printf("ns=%f sum=%d\n", float64(elapsed)/calls, sum)
}
