#include <pthread.h>

struct queue {
    int length;
    pthread_cond_t ready;
};

struct {
    pthread_mutex_t lock;
    struct queue queues[3];
} cache;

pthread_mutex_t plain;

int main(void) { return cache.queues[1].length + pthread_mutex_lock(&plain); }
