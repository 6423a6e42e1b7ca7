#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

struct service { const char *name; pid_t pid; int control; struct monitor *monitor; struct service *next; };
struct monitor { struct service *services; int running; };

static volatile sig_atomic_t quit;
static void on_term(int signo) { quit = 1; }

static struct service *service_start(struct monitor *monitor, const char *name) {
    int fds[2];
    char byte;
    if (pipe(fds))
        exit(1);
    pid_t pid = fork();
    if (pid == 0) {
        close(fds[1]);
        _exit(read(fds[0], &byte, 1) != 0);
    }
    close(fds[0]);
    struct service *service = malloc(sizeof *service);
    *service = (struct service){name, pid, fds[1], monitor, monitor->services};
    monitor->services = service;
    monitor->running++;
    return service;
}

/* Services may outlive the monitor, so they must forget it. */
__attribute__((noinline)) static void monitor_release(struct monitor *monitor) {
    for (struct service *service = monitor->services; service; service = service->next) {
        close(service->control);
        service->monitor = NULL;
    }
    printf("monitor leaves %d services\n", monitor->running);
    free(monitor);
}

__attribute__((noinline)) static void service_exited(struct service *service, int status) {
    printf("%s exited with %d\n", service->name, WEXITSTATUS(status));
#ifdef FIXED
    if (service->monitor)
#endif
        service->monitor->running--;
    free(service);
}

int main(void) {
    int status;
    struct monitor *monitor = calloc(1, sizeof *monitor);
    struct service *resolver = service_start(monitor, "resolver");
    signal(SIGTERM, on_term);
    kill(getpid(), SIGTERM); /* stands in for the service manager */
    while (!quit)
        usleep(1000);
    monitor_release(monitor);
    waitpid(resolver->pid, &status, 0);
    service_exited(resolver, status);
    return 0;
}
