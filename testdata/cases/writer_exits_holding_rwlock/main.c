#include "case.h"

static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;

NOINLINE static void *loader(void *arg) {
    pthread_rwlock_wrlock(&table_lock);
#ifdef FIXED
    pthread_rwlock_unlock(&table_lock);
#endif
    pthread_exit(arg);
}

__attribute__((destructor)) NOINLINE static void save_table(void) {
    pthread_rwlock_rdlock(&table_lock);
    pthread_rwlock_unlock(&table_lock);
}

int main(void) { RUN(loader); }
