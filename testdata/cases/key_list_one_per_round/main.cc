#include "case.h"

#include <thread>

struct Cleanup {
    Cleanup *next;
};
static pthread_key_t cleanups;

NOINLINE static void pop_cleanup(void *value) {
    auto *head = static_cast<Cleanup *>(value);
#ifdef FIXED
    while (Cleanup *next = head->next) {
        delete head;
        head = next;
    }
#endif
    pthread_setspecific(cleanups, head->next);
    delete head;
}

int main() {
    pthread_key_create(&cleanups, pop_cleanup);
    std::thread([] {
        for (int i = 0; i < 10; i++)
            pthread_setspecific(cleanups, new Cleanup{static_cast<Cleanup *>(pthread_getspecific(cleanups))});
    }).join();
}
