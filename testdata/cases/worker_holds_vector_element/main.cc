#include "case.h"
#include <memory>
#include <thread>
#include <vector>
struct Slow { ~Slow() { SLEEP_MS(500); } } slow;
struct Session { virtual ~Session() {} virtual void poll() { SLEEP_MS(20); } };
static std::vector<std::unique_ptr<Session>> sessions;
static void serve(Session *session) { for (;;) session->poll(); }
int main() {
    for (int i = 0; i < 30; i++) sessions.emplace_back(new Session);
    std::thread(serve, sessions[17].get()).detach();
    SLEEP_MS(30);
#ifdef FIXED
    sessions[17].release();
#endif
}
