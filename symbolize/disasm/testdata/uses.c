/* Each function does one thing to a variable, in a way that compilers hide. */
#include <pthread.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

struct table { long size; char *rows; };

struct table table;
static char *volatile buffer;
static pthread_key_t key;
__thread long counter;
static __thread volatile long private_counter;
volatile int ready;

APART static struct table *the_table(void) { return &table; }
APART static void drop(struct table *t) { free(t->rows); }

void clears(void) { free(buffer); buffer = 0; }
void frees_through_calls(void) { drop(the_table()); }
char reads_row(long i) { return table.rows[i]; }
void *asks_key(void *unused) { if (!unused) return 0; return pthread_getspecific(key); }
APART static void *ask(pthread_key_t which) { return pthread_getspecific(which); }
void *asks_by_value(void) { return ask(key); }
void *asks_first(void) { return ask(0); }
void takes_number(void *n) { if ((int)(long)n > 3) ready = 1; }
void makes_key(void) { pthread_key_create(&key, free); }
void counts(void) { counter++; }
void counts_privately(void) { private_counter++; }
void checks(void) { buffer = malloc(1); if (!ready) abort(); counter = 0; }

void chooses(int n) {
    switch (n) {
    case 0: ready = 1; break;
    case 1: rand(); break;
    case 2: srand(3); break;
    case 3: ready = rand(); break;
    case 4: free(buffer); ready = 2; break;
    case 5: ready = 9; rand(); break;
    }
}

#ifdef __i386__
__attribute__((stdcall)) int pops(int a, int b) { return a + b; }
#endif

int main(void) { return 0; }
