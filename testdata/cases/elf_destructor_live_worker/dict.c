#include "case.h"

static int *buckets;

__attribute__((constructor)) static void dict_init(void) { buckets = calloc(64, sizeof *buckets); }

__attribute__((destructor)) static void dict_fini(void) {
    free(buckets);
    buckets = NULL;
}

int dict_count(int word) { return ++buckets[word % 64]; }
