#include "case.h"

void notify_init(void);

void notify_hook(void) { printf("override in %s\n", __func__); }

int main(void) {
    notify_init();
    return 0;
}
