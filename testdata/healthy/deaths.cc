// Death tests whose children die inside exit, as they are meant to, beside a test whose own worker does.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

static void exit_with_open_transaction() {
    std::atexit([] { std::abort(); });
    std::exit(0);
}

TEST(Passing, ExitHandlerAborts) { EXPECT_EXIT(exit_with_open_transaction(), testing::KilledBySignal(SIGABRT), ""); }

TEST(Failing, ExitShouldBeClean) { EXPECT_EXIT(exit_with_open_transaction(), testing::ExitedWithCode(0), ""); }

TEST(Worker, NobodyChecksItsEnd) {
    if (fork() == 0) exit_with_open_transaction();
    wait(nullptr);
}

struct Session {
    int *volatile references = nullptr;
};

__attribute__((noinline)) static void session_close(Session *session) { --*session->references; }

TEST(Worker, LeavesWithoutExit) {
    if (fork() == 0) {
        Session session;
        session_close(&session);
        _exit(0);
    }
    wait(nullptr);
}

int main(int argc, char **argv) {
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
}
