#include "case.h"

static pthread_key_t self_key;
static int self;

NOINLINE static void restore_self(void *value) { pthread_setspecific(self_key, value); }

NOINLINE static void *attached(void *arg) {
    pthread_setspecific(self_key, &self);
    return arg;
}

int main(void) {
    pthread_key_create(&self_key, restore_self);
    RUN(attached);
    return RUN(attached);
}
