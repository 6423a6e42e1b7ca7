// Both tests pass. The second then crashes at exit: the registry is built after the session, so it is destroyed first.
#include <gtest/gtest.h>

struct Registry {
    int *volatile sessions = new int(0);
    ~Registry() {
        delete sessions;
        sessions = nullptr;
    }
};

static Registry &registry() {
    static Registry instance;
    return instance;
}

struct Session {
    bool open = false;
    ~Session() {
        if (open)
            --*registry().sessions;
    }
};

static Session session;

TEST(Registry, StartsEmpty) { EXPECT_EQ(*registry().sessions, 0); }

TEST(Registry, CountsASession) {
    session.open = true;
    EXPECT_EQ(++*registry().sessions, 1);
}
