#include "case.h"

class Redirect {
    FILE *real_output = fdopen(dup(1), "w");
    bool owned = true;

public:
    NOINLINE void clear() {
        fclose(real_output);
#ifdef FIXED
        owned = false;
#endif
        fflush(stdout);
    }
    NOINLINE ~Redirect() {
        if (owned) fclose(real_output);
    }
};

NOINLINE static void fit_model() {
    Redirect quiet;
    puts("fitting");
    quiet.clear();
}

int main() { fit_model(); }
