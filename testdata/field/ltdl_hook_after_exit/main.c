#include <ltdl.h>
#include <stdio.h>
#include <stdlib.h>

static unsigned long (*checksum)(unsigned long, const unsigned char *, unsigned);
static unsigned long running_sum;

static void write_trailer(void) {
    running_sum = checksum(running_sum, (const unsigned char *)"END", 3);
    printf("END %08lx\n", running_sum);
}

#ifdef FIXED
static void modules_exit(void) { lt_dlexit(); }
#endif

int main(void) {
    lt_dlinit();
    lt_dlhandle module = lt_dlopen("libz.so.1");
    if (!module || !(checksum = lt_dlsym(module, "crc32")))
        return 1;
#ifdef FIXED
    atexit(modules_exit);
#endif
    atexit(write_trailer);
    running_sum = checksum(0, (const unsigned char *)"BODY", 4);
    puts("BODY");
#ifndef FIXED
    lt_dlexit();
#endif
    return 0;
}
