#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <map>

#include "case.h"

class Scheduler {
public:
    void add_event(int id, std::chrono::milliseconds delay) {
        auto &timer = timers.try_emplace(id, context, delay).first->second;
        timer.async_wait([id](boost::system::error_code) { printf("event %d\n", id); });
    }
    void run_one() { context.run_one(); }

private:
#ifdef FIXED
    boost::asio::io_context context;
    std::map<int, boost::asio::steady_timer> timers;
#else
    std::map<int, boost::asio::steady_timer> timers;
    boost::asio::io_context context;
#endif
};

static Scheduler scheduler;

int main() {
    scheduler.add_event(1, std::chrono::milliseconds(1));
    scheduler.add_event(2, std::chrono::hours(1));
    scheduler.run_one();
}
