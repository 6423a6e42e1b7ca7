#include <ares.h>
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct upstream {
    void (*failed)(struct upstream *, int status);
    int failures;
};

struct proxy {
    struct upstream **upstreams;
    int count;
    ares_channel resolver;
};

static void mark_down(struct upstream *upstream, int status) {
    printf("upstream down (%d): %s\n", ++upstream->failures, ares_strerror(status));
}

static void on_answer(void *argument, int status, int timeouts, unsigned char *answer, int size) {
    struct upstream *upstream = argument;
    if (status != ARES_SUCCESS) upstream->failed(upstream, status);
    fflush(stdout);
}

__attribute__((noinline)) static void upstreams_close(struct proxy *proxy) {
    for (int i = 0; i < proxy->count; i++) free(proxy->upstreams[i]);
    free(proxy->upstreams);
    proxy->count = 0;
}

// A name server on loopback that never answers.
static int start_name_server(char *name, size_t size) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int server = socket(AF_INET, SOCK_DGRAM, 0);
    if (bind(server, (void *)&address, length) || getsockname(server, (void *)&address, &length)) exit(2);
    snprintf(name, size, "127.0.0.1:%d", ntohs(address.sin_port));
    return server;
}

int main(void) {
    char name[32];
    int server = start_name_server(name, sizeof name);
    struct proxy proxy = {calloc(2, sizeof(void *)), 2};
    ares_library_init(ARES_LIB_INIT_ALL);
    if (ares_init(&proxy.resolver) || ares_set_servers_ports_csv(proxy.resolver, name)) return 2;
    for (int i = 0; i < proxy.count; i++) {
        proxy.upstreams[i] = calloc(1, sizeof(struct upstream));
        proxy.upstreams[i]->failed = mark_down;
        ares_query(proxy.resolver, i ? "b.test" : "a.test", 1, 1, on_answer, proxy.upstreams[i]);
    }
#ifdef FIXED
    ares_destroy(proxy.resolver);
    upstreams_close(&proxy);
#else
    upstreams_close(&proxy);
    ares_destroy(proxy.resolver);
#endif
    ares_library_cleanup();
    return close(server);
}
