#include <csignal>
#include <cstdio>
#include <functional>
#include <memory>
#include <semaphore.h>
#include <thread>
#include <vector>

struct Peer {
    virtual ~Peer() = default;
    virtual int IdleSeconds() const = 0;
};

struct OutboundPeer : Peer {
    int idle = 30;
    int IdleSeconds() const override { return idle; }
};

struct PeerManager {
    std::vector<std::unique_ptr<Peer>> peers;
    void ForEach(const std::function<void(Peer &)> &visit) {
        for (auto &peer : peers) visit(*peer);
    }
};

class Validation {
public:
    explicit Validation(PeerManager *manager) : manager_(manager) {}
    void EvictStalePeers() {
        int stale = 0;
        manager_->ForEach([&](Peer &peer) { stale += peer.IdleSeconds() > 60; });
        std::printf("%d stale peers\n", stale);
    }

private:
    PeerManager *manager_;
};

// Runs what is still due when it is stopped.
class Scheduler {
public:
    void Start(std::function<void()> task) {
        sem_init(&due_, 0, 0);
        thread_ = std::thread([this, task] {
            sem_wait(&due_);
            task();
        });
    }
    void Stop() {
        sem_post(&due_);
        thread_.join();
    }

private:
    sem_t due_;
    std::thread thread_;
};

static std::unique_ptr<PeerManager> peer_manager;
static std::unique_ptr<Validation> validation;
static Scheduler scheduler;
static volatile sig_atomic_t stopping;

__attribute__((noinline)) void Shutdown() {
#ifdef FIXED
    scheduler.Stop();
    peer_manager.reset();
#else
    peer_manager.reset();
    scheduler.Stop();
#endif
    validation.reset();
}

int main() {
    signal(SIGTERM, [](int) { stopping = 1; });
    peer_manager = std::make_unique<PeerManager>();
    for (int i = 0; i < 4; i++) peer_manager->peers.push_back(std::make_unique<OutboundPeer>());
    validation = std::make_unique<Validation>(peer_manager.get());
    scheduler.Start(std::bind(&Validation::EvictStalePeers, validation.get()));
    raise(SIGTERM);
    if (stopping) Shutdown();
}
