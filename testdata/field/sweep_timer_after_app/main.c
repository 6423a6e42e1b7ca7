#include <stdio.h>
#include <stdlib.h>

struct timer { void (*fire)(void *); void *data; };
struct loop { struct timer timers[4]; int count; void (*before_exit)(void *); void *hook_data; };
struct socket { struct socket *next; int idle; };
struct app { struct socket *sockets; struct timer *sweeper; int sweeps; };

static struct timer *timer_start(struct loop *loop, void (*fire)(void *), void *data) {
    loop->timers[loop->count] = (struct timer){fire, data};
    return &loop->timers[loop->count++];
}

__attribute__((noinline)) static void loop_turn(struct loop *loop) {
    for (int i = 0; i < loop->count; i++)
        if (loop->timers[i].fire)
            loop->timers[i].fire(loop->timers[i].data);
}

__attribute__((noinline)) static void loop_close(struct loop *loop) {
    loop->before_exit(loop->hook_data);
    loop_turn(loop); /* lets closing handles finish */
    free(loop);
}

static void sweep_idle(void *data) {
    struct app *app = data;
    for (struct socket *socket = app->sockets; socket; socket = socket->next)
        socket->idle++;
    app->sweeps++;
}

static void app_free(void *data) {
    struct app *app = data;
    printf("closing after %d sweeps\n", app->sweeps);
#ifdef FIXED
    app->sweeper->fire = NULL;
#endif
    while (app->sockets) {
        struct socket *socket = app->sockets;
        app->sockets = socket->next;
        free(socket);
    }
    free(app);
}

int main(void) {
    struct loop *loop = calloc(1, sizeof *loop);
    struct app *app = calloc(1, sizeof *app);
    for (int i = 0; i < 3; i++) {
        struct socket *socket = calloc(1, sizeof *socket);
        socket->next = app->sockets;
        app->sockets = socket;
    }
    app->sweeper = timer_start(loop, sweep_idle, app);
    loop->before_exit = app_free;
    loop->hook_data = app;
    loop_turn(loop);
    loop_close(loop);
    return 0;
}
