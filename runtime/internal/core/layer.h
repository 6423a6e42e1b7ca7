// The C side of the Go layer. Go's objects cross it as numbers, and never as pointers.
#pragma once

#include <stdbool.h>
#include <stdlib.h>

#include "ortrace_rt.h"

// The status of a key on one of Go's own threads.
#define OTR_GO_GOROUTINE ORTRACE_OWNED

typedef struct { ortrace_status status; uintptr_t value; uint64_t id; } otr_go_result;
typedef void (*otr_go_function)(void *);

void otr_go_call(otr_go_function function, void *arg);
void otr_go_set_caller(uintptr_t caller);
int otr_go_cause(void);
void otr_go_set_hooks(ortrace_thread_options *options);
otr_go_result otr_go_start(const ortrace_thread_options *options, uintptr_t run);
ortrace_status otr_go_key_create(ortrace_env env, ortrace_key *key);
otr_go_result otr_go_key_get(ortrace_key key);
otr_go_result otr_go_key_swap(ortrace_key key, uintptr_t value);
otr_go_result otr_go_submit(ortrace_pool pool, uintptr_t run);
ortrace_status otr_go_wait(ortrace_task task);
ortrace_status otr_go_loop(ortrace_pool pool, size_t n, size_t grain, uintptr_t loop);
void otr_detach_early(void);
size_t otr_go_count_threads(void);
size_t otr_go_count_keys(void);
