#include "case.h"

#include <sys/wait.h>

struct Spool {
    char *path = strdup("spool");
    NOINLINE ~Spool() {
        SLEEP_MS(50);
        free(path);
        while (wait(nullptr) > 0) {
        }
    }
};
Spool spool;

int main() {
    for (int i = 0; i < 2 && fork() != 0; i++) {
    }
}
