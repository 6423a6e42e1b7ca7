#include "case.h"

#include <thread>
#include <vector>

static std::vector<int> &thread_events() {
    thread_local std::vector<int> events;
    return events;
}

struct Span {
    int id = 1;
    ~Span() {
        for (int i = 0; i < 100; i++) thread_events().push_back(id);
    }
};
static thread_local Span span;

NOINLINE static void work() {
#ifdef FIXED
    thread_events();
#endif
    span.id = 2;
    thread_events().push_back(1);
}

int main() {
    std::thread([] { work(); }).join();
}
