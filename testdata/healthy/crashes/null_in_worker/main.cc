#include "case.h"

struct Parser {
    int *volatile token = nullptr;
    NOINLINE ~Parser() { token = nullptr; }
};
static thread_local Parser parser;

NOINLINE static void *peek(void *) { return parser.token; }

NOINLINE static void *consume(void *arg) {
    ++*parser.token;
    return arg;
}

int main() {
    RUN(peek);
    RUN(consume);
}
