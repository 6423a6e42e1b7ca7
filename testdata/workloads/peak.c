// Runs a command, and writes the peak memory of its largest process to a file: peak FILE COMMAND...
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    if (fork() == 0) {
        execvp(argv[2], argv + 2);
        _exit(127);
    }
    int status;
    struct rusage usage;
    FILE *out = fopen(argv[1], "w");
    if (!out || wait3(&status, 0, &usage) < 0) return 2;
    fprintf(out, "kilobytes=%ld\n", usage.ru_maxrss);
    return fclose(out) || status;
}
