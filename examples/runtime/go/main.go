//go:build linux && cgo

// This program drives a C library whose contexts must be made, used and freed
// on one thread, as those of OpenGL, CUDA and many database clients must.
//
//	go run ./examples/runtime/go
package main

/*
#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

typedef struct { pthread_t thread; } context;

static context *context_new(void) {
	context *c = malloc(sizeof *c);
	if (c) c->thread = pthread_self();
	return c;
}
static int context_square(context *c, int x) { assert(pthread_equal(c->thread, pthread_self())); return x * x; }
static void context_free(context *c) { assert(pthread_equal(c->thread, pthread_self())); free(c); }
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/ortrace/ortrace/runtime/env"
	"github.com/ortrace/ortrace/runtime/pool"
	"github.com/ortrace/ortrace/runtime/thread"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	e, err := env.Acquire(env.Options{Pools: []pool.Options{{Name: "native", Workers: 2}}})
	if err != nil {
		return err
	}
	// Each worker frees its own context as it exits, before Release returns.
	defer func() { err = errors.Join(err, e.Release()) }()
	contexts, err := env.NewKey(e, func(c *C.context) { C.context_free(c) })
	if err != nil {
		return err
	}
	workers, err := e.Pool("native")
	if err != nil {
		return err
	}

	var squares []*pool.Future[int]
	for x := range 5 {
		squares = append(squares, pool.Submit(ctx, workers, func(context.Context) (int, error) {
			c, err := threadContext(contexts)
			if err != nil {
				return 0, err
			}
			return int(C.context_square(c, C.int(x))), nil
		}))
	}
	for _, square := range squares {
		y, err := square.Wait()
		if err != nil {
			return err
		}
		fmt.Println(y)
	}
	return nil
}

// threadContext returns the calling thread's context, which it makes at first use.
func threadContext(contexts *thread.Key[*C.context]) (*C.context, error) {
	c, ok, err := contexts.Get()
	if ok || err != nil {
		return c, err
	}
	c = C.context_new()
	if c == nil {
		return nil, errors.New("out of memory")
	}
	return c, contexts.Set(c)
}
