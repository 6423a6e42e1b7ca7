#include "case.h"

struct SearchPath {
    char *text = strdup("/usr/share/extensions");
    NOINLINE ~SearchPath() { free(text); }
};
SearchPath search_path;
