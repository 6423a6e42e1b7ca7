#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <talloc.h>
#include <unistd.h>

struct name_cache { char *last_lookup; int hits; };

static struct name_cache *cache;
static volatile sig_atomic_t quit;

static void on_term(int signo) { quit = 1; }

static void cache_close(void) {
    TALLOC_FREE(cache);
    puts("cache closed");
}

static void cache_open(TALLOC_CTX *owner) {
    cache = talloc_zero(owner, struct name_cache);
    cache->last_lookup = talloc_strdup(cache, "fileserver");
    atexit(cache_close);
}

__attribute__((noinline)) static void server_shutdown(TALLOC_CTX *server) {
    talloc_free(server);
    puts("server stopped");
}

int main(void) {
    TALLOC_CTX *server = talloc_named_const(NULL, 0, "server");
#ifdef FIXED
    cache_open(NULL);
#else
    cache_open(server);
#endif
    signal(SIGTERM, on_term);
    kill(getpid(), SIGTERM); /* stands in for the service manager */
    while (!quit)
        usleep(1000);
    server_shutdown(server);
    return 0;
}
