#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "case.h"

class Account;
static std::mutex stack_lock;
static Account *registered;
static sem_t refresh_due, refreshed;

class Account {
public:
    Account() { registered = this; }
    virtual ~Account() { unregister(); }
    virtual void on_registered(int) {}
    void unregister() {
        std::lock_guard lock(stack_lock);
        registered = nullptr;
    }
};

// Flushing takes long enough for the next refresh to fall due.
struct CallLog {
    ~CallLog() {
        sem_post(&refresh_due);
        sem_wait(&refreshed);
    }
};

class SipAccount : public Account {
    CallLog log;
    std::list<std::string> buddies{"sip:ada@example.org", "sip:charles@example.org"};

public:
    ~SipAccount() override {
#ifdef FIXED
        unregister();
#endif
    }
    void on_registered(int code) override {
        for (auto &buddy : buddies) printf("%d: subscribing to %s\n", code, buddy.c_str());
    }
};

static void refresh_registrations() {
    sem_wait(&refresh_due);
    std::lock_guard lock(stack_lock);
    if (registered) registered->on_registered(200);
    sem_post(&refreshed);
}

int main() {
    std::unique_ptr<Account> account = std::make_unique<SipAccount>();
    std::thread timer(refresh_registrations);
    account.reset();
    timer.join();
}
