#include "case.h"

namespace {
struct Theme {
    char *name = strdup("dark");
    NOINLINE ~Theme() { free(name); }
} theme;
} // namespace
