#include <pthread.h>
#include <stdint.h>

// What ortrace_rt_record returns once the thread has detached.
#define ORTRACE_RT_DETACHED UINTPTR_MAX

int ortrace_rt_spawn(pthread_t *thread, size_t stack, uintptr_t run);
int ortrace_rt_join(pthread_t thread);
int ortrace_rt_is_self(pthread_t thread);
int ortrace_rt_attach(uintptr_t record);
uintptr_t ortrace_rt_record(void);
void ortrace_rt_set_worker(uintptr_t worker);
uintptr_t ortrace_rt_worker(void);
