#include "case.h"

int main(void) {
    dlclose(LOAD("libextra.so"));
    abort();
}
