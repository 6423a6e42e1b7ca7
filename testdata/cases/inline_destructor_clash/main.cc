#include "case.h"

long render_width();

struct Options {
    char *title = strdup("viewer");
    NOINLINE ~Options() { free(title); }
};

int main() {
    Options options;
    printf("%s %ld\n", options.title, render_width());
}
