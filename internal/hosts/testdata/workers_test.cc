// A googletest suite. One test leaves a joinable thread in a static, which aborts at exit.
#include <gtest/gtest.h>

#include <thread>

static std::thread worker;

TEST(Workers, forgets_to_join) {
    worker = std::thread([] {});
    EXPECT_TRUE(worker.joinable());
}

TEST(Workers, joins) { std::thread([] {}).join(); }
