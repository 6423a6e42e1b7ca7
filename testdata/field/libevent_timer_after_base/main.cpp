#include <cstdio>
#include <event2/event.h>

class Reactor {
  public:
    static Reactor &instance() {
        static Reactor reactor;
        return reactor;
    }
    event_base *base() const { return base_; }
    __attribute__((noinline)) ~Reactor() {
        event_base_free(base_);
        std::puts("reactor closed");
    }

  private:
    Reactor() {
        base_ = event_base_new();
    }
    event_base *base_;
};

class Watchdog {
  public:
#ifdef FIXED
    Watchdog() { Reactor::instance(); }
#endif
    void start() {
        timeval period = {0, 1000};
        timer_ = event_new(Reactor::instance().base(), -1, EV_PERSIST, tick, this);
        event_add(timer_, &period);
    }
    __attribute__((noinline)) ~Watchdog() {
        if (timer_) {
            // One last tick, so that the supervisor sees a clean stop.
            event_active(timer_, EV_TIMEOUT, 0);
            event_base_loop(event_get_base(timer_), EVLOOP_NONBLOCK);
            event_free(timer_);
        }
        std::printf("%d ticks\n", ticks_);
    }

  private:
    static void tick(evutil_socket_t, short, void *self) {
        if (++static_cast<Watchdog *>(self)->ticks_ == 3)
            event_base_loopbreak(Reactor::instance().base());
    }
    event *timer_ = nullptr;
    int ticks_ = 0;
};

static Watchdog watchdog;

int main() {
    watchdog.start();
    event_base_dispatch(Reactor::instance().base());
    return 0;
}
