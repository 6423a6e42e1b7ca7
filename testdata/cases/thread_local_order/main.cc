#include "case.h"

#include <thread>
#include <vector>

NOINLINE static std::vector<int> &events() {
    // Large enough that freeing it unmaps it.
    thread_local std::vector<int> event_buffer(1 << 20);
    return event_buffer;
}

struct Span {
#ifdef FIXED
    Span() { events(); }
#endif
    NOINLINE ~Span() { printf("%d events\n", ++events()[4096]); }
};

NOINLINE static void handle_job() {
    thread_local Span root_span;
    events()[4096]++;
}

int main() { std::thread(handle_job).join(); }
