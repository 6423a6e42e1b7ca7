#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "case.h"

static sem_t dispatching;

class EventService {
    std::mutex map_lock, dispatch_lock;
    std::map<void *, std::function<void(int)>> handlers;

public:
    void add(void *owner, std::function<void(int)> handler) { handlers[owner] = handler; }
    void remove(void *owner) {
        { std::lock_guard lock(map_lock); handlers.erase(owner); }
#ifdef FIXED
        std::lock_guard barrier(dispatch_lock);
#endif
    }
    void dispatch(int peer) {
        std::lock_guard running(dispatch_lock);
        std::unique_lock lock(map_lock);
        auto copies = handlers;
        lock.unlock();
        sem_post(&dispatching);
        SLEEP_MS(300);
        for (auto &[owner, handler] : copies) handler(peer);
    }
};

static EventService events;

struct Widget {
    virtual ~Widget() = default;
    virtual void repaint() = 0;
};

struct PeerList : Widget {
    std::map<int, std::string> peers{{7, "ada"}};
    PeerList() { events.add(this, [this](int peer) { on_peer_left(peer); }); }
    ~PeerList() override { events.remove(this); }
    void repaint() override { printf("%zu peers\n", peers.size()); }
    NOINLINE void on_peer_left(int peer) {
        repaint();
        peers.erase(peer);
    }
};

static std::vector<Widget *> windows;

NOINLINE static void close_windows() {
    for (Widget *window : windows) delete window;
    windows.clear();
}

int main() {
    windows.push_back(new PeerList);
    std::thread ticker([] { events.dispatch(7); });
    sem_wait(&dispatching);
    close_windows();
    ticker.join();
}
