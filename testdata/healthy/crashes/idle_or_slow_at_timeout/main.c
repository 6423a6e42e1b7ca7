/* Each scene runs in a child of its own. Any of them would end, or go on serving, if it were given time or work. */
#include "case.h"

#include <netinet/in.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#define LONG_MS 20000

static pthread_t worker;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static volatile int done;
static int ends[2];

static void join_worker(void) { pthread_join(worker, NULL); }

static void exit_and_join(void *(*routine)(void *)) {
    worker = SPAWN(routine);
    SLEEP_MS(20);
    atexit(join_worker);
    exit(0);
}

static void *await_done(void *arg) {
    pthread_mutex_lock(&lock);
    while (!done) pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    return arg;
}

static void *finish_late(void *arg) {
    SLEEP_MS(LONG_MS);
    done = 1;
    pthread_cond_broadcast(&changed);
    return arg;
}

static void *accept_clients(void *arg) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1)) _exit(2);
    for (;;) close(accept(listener, NULL, NULL));
    return arg;
}

static void *read_to_end(void *arg) {
    for (char c; read(ends[0], &c, 1) > 0;) continue;
    return arg;
}

static void *trickle(void *arg) {
    for (int i = 0; i < LONG_MS / 400; i++) {
        if (write(ends[1], "", 1) != 1) _exit(2);
        SLEEP_MS(400);
    }
    close(ends[1]);
    return arg;
}

static void *poll_done(void *arg) {
    while (!done) SLEEP_MS(10);
    return arg;
}

static void *await_timer(void *arg) {
    struct itimerspec later = {.it_value = {LONG_MS / 1000}};
    struct epoll_event event = {EPOLLIN};
    int timer = timerfd_create(CLOCK_MONOTONIC, 0), set = epoll_create1(0);
    timerfd_settime(timer, 0, &later, NULL);
    epoll_ctl(set, EPOLL_CTL_ADD, timer, &event);
    epoll_wait(set, &event, 1, -1);
    return arg;
}

static void *unlock_late(void *arg) {
    SLEEP_MS(LONG_MS);
    pthread_mutex_unlock(&lock);
    return arg;
}

static void *cleanup_loop(void *arg) { return await_done(arg) ? arg : &lock; }

static void on_signal(int number) {}

NOINLINE static void wait_for_shutdown(void) {
    join_worker();
    exit(0);
}

static void server_at_rest(void) {
    SPAWN(cleanup_loop);
    worker = SPAWN(accept_clients);
    wait_for_shutdown();
}

static void server_that_shrugs_off_sigint(void) {
    signal(SIGINT, on_signal);
    worker = SPAWN(accept_clients);
    raise(SIGINT);
    await_done(NULL);
}

static void server_that_drains_after_sigterm(void) {
    signal(SIGTERM, on_signal);
    SPAWN(finish_late);
    raise(SIGTERM);
    await_done(NULL);
}

static void consumer_of_a_slow_thread(void) {
    SPAWN(finish_late);
    exit_and_join(await_done);
}

static void poller_of_a_slow_thread(void) {
    SPAWN(finish_late);
    exit_and_join(poll_done);
}

static void reader_of_a_trickle(void) {
    if (pipe(ends)) _exit(2);
    SPAWN(trickle);
    exit_and_join(read_to_end);
}

static void reader_of_a_slow_child(void) {
    if (pipe(ends)) _exit(2);
    if (fork() == 0) {
        SLEEP_MS(LONG_MS);
        _exit(0);
    }
    close(ends[1]);
    exit_and_join(read_to_end);
}

static void event_loop_with_a_timer(void) { exit_and_join(await_timer); }

static void mutex_as_a_semaphore(void) {
    pthread_mutex_lock(&lock);
    SPAWN(unlock_late);
    pthread_mutex_lock(&lock);
}

static void idle_worker_of_a_threaded_parent(void) {
    sem_t *jobs = mmap(NULL, sizeof *jobs, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(jobs, 1, 0);
    SPAWN(finish_late);
    if (fork() == 0) sem_wait(jobs);
    wait(NULL);
}

int main(void) {
    void (*scenes[])(void) = {
        server_at_rest,          server_that_shrugs_off_sigint, server_that_drains_after_sigterm, consumer_of_a_slow_thread,
        poller_of_a_slow_thread, reader_of_a_trickle,           reader_of_a_slow_child,           event_loop_with_a_timer,
        mutex_as_a_semaphore,    idle_worker_of_a_threaded_parent,
    };
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++) {
        if (fork() == 0) {
            alarm(30);
            scenes[i]();
            _exit(2);
        }
    }
    wait(NULL); /* No scene ends before the time-out. */
    return 2;
}
