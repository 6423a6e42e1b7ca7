//go:build linux && cgo

package pool_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ortrace/ortrace/runtime/pool"
)

func ExampleSubmit() {
	// One worker gives a native library one thread, and calls in order.
	p, err := pool.New(pool.Options{Name: "render", Workers: 1})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	frame := pool.Submit(context.Background(), p, func(context.Context) (string, error) {
		return "frame 1", nil
	})
	fmt.Println(frame.Wait())
	// Output: frame 1 <nil>
}

func ExamplePool_ParallelFor() {
	p, err := pool.New(pool.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	squares := make([]int, 8)
	err = p.ParallelFor(context.Background(), len(squares), 0, func(lo, hi int) error {
		for i := lo; i < hi; i++ {
			squares[i] = i * i
		}
		return nil
	})
	fmt.Println(squares, err)
	// Output: [0 1 4 9 16 25 36 49] <nil>
}
