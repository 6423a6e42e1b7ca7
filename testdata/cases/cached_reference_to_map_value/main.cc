#include "case.h"
#include <map>
#include <memory>
#include <string>
struct Channel { virtual ~Channel() {} virtual void close() { puts("closed"); } };
static Channel *channel(const std::string &name) {
    static std::map<std::string, std::unique_ptr<Channel>> channels;
    auto &slot = channels[name];
    if (!slot) slot.reset(new Channel);
    return slot.get();
}
struct Client {
#ifdef FIXED
    Client() { channel("rpc"); }
#endif
    Channel *open = nullptr;
    ~Client() { open->close(); }
} client;
int main() { channel("a"); client.open = channel("rpc"); }
