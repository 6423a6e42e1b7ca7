#include "case.h"

static int (*volatile hook)(void);

int main(void) {
    dlclose(LOAD("libextra.so"));
    return hook() + 1;
}
