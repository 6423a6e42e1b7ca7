// 48 healthy tests, two of which have children that are meant to die.
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <thread>

class Worker : public testing::TestWithParam<int> {};

TEST_P(Worker, KeepsItsOwnBuffer) {
    size_t size = 0;
    std::thread worker([&] {
        thread_local std::string buffer(GetParam(), 'x');
        size = buffer.size();
    });
    worker.join();
    EXPECT_EQ(size, GetParam());
}

INSTANTIATE_TEST_SUITE_P(Sizes, Worker, testing::Range(0, 46));

TEST(WorkerDeathTest, InAFork) { EXPECT_DEATH(std::abort(), ""); }

TEST(WorkerDeathTest, InAFreshProcess) {
    testing::FLAGS_gtest_death_test_style = "threadsafe";
    EXPECT_DEATH(std::abort(), "");
}
