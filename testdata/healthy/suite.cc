// A test binary with a thread, per-thread traces, and death tests whose children exit and abort on purpose.
#include <gtest/gtest.h>

#include <cstdlib>
#include <thread>

TEST(SuiteDeathTest, Exits) { EXPECT_EXIT(std::exit(3), testing::ExitedWithCode(3), ""); }

TEST(SuiteDeathTest, Aborts) { EXPECT_DEATH(std::abort(), ""); }

TEST(Suite, TracesOnAThread) {
    std::thread([] {
        SCOPED_TRACE("worker");
        EXPECT_EQ(std::abs(-2), 2);
    }).join();
}

int main(int argc, char **argv) {
    testing::GTEST_FLAG(print_time) = false;
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
}
