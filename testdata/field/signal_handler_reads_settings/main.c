#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct screen { char *title; int sort_key; };
struct settings { struct screen **screens; int count; int delay; };

static struct settings *crash_settings;

static void say(const char *text) {
    if (write(STDERR_FILENO, text, strlen(text)) < 0)
        _exit(2);
}

static void on_fatal_signal(int signo) {
    say("stopped by a signal; screens were:\n");
    int i = 0;
    do
        say(crash_settings->screens[i]->title);
    while (++i < crash_settings->count);
    _exit(1);
}

static struct settings *settings_new(void) {
    struct settings *settings = calloc(1, sizeof *settings);
    settings->count = 2;
    settings->screens = calloc(settings->count, sizeof *settings->screens);
    for (int i = 0; i < settings->count; i++) {
        settings->screens[i] = calloc(1, sizeof(struct screen));
        settings->screens[i]->title = strdup(i ? "I/O\n" : "Main\n");
    }
    return settings;
}

__attribute__((noinline)) static void settings_delete(struct settings *settings) {
    for (int i = 0; i < settings->count; i++) {
        free(settings->screens[i]->title);
        free(settings->screens[i]);
    }
    free(settings->screens);
    free(settings);
}

/* Reports to a collector that has already gone. */
static void send_usage(void) {
    int fds[2];
    if (pipe(fds))
        return;
    close(fds[0]);
    if (write(fds[1], "bye", 3) < 0)
        say("no collector\n");
    close(fds[1]);
}

int main(void) {
    atexit(send_usage);
    crash_settings = settings_new();
    signal(SIGPIPE, on_fatal_signal);
    printf("%d screens\n", crash_settings->count);
#ifdef FIXED
    signal(SIGPIPE, SIG_IGN);
#endif
    settings_delete(crash_settings);
    return 0;
}
