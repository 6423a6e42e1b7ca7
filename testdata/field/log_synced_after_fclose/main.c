#include "case.h"

static FILE *log_file;

NOINLINE static void generate_target(const char *name) { fprintf(log_file, "generating %s\n", name); }

int main(void) {
    log_file = fopen("/dev/null", "w");
    generate_target("proxy.socket");
#ifdef FIXED
    fsync(fileno(log_file));
    fclose(log_file);
#else
    fclose(log_file);
    fsync(fileno(log_file));
#endif
    return 0;
}
