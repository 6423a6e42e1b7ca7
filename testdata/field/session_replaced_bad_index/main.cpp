#include <cstdio>
#include <memory>
#include <vector>

class Session {
public:
    explicit Session(size_t streams) : windows_(streams, 65535) {}
    __attribute__((noinline)) void shutdown() { std::vector<int>().swap(windows_); }
    __attribute__((noinline)) int window(size_t stream) const { return windows_.at(stream); }

private:
    std::vector<int> windows_;
};

static std::unique_ptr<Session> session;

static void reconnect(size_t streams) {
    if (session) session->shutdown();
    session.reset();
    session = std::make_unique<Session>(streams);
}

int main() {
    for (size_t streams : {3, 4}) {
        reconnect(streams);
        std::printf("%d\n", session->window(0));
    }
    for (size_t stream = 1; stream <= 4; stream++) std::printf("%d\n", session->window(stream));
}
