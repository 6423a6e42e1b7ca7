#include <spdlog/logger.h>
#include <spdlog/sinks/null_sink.h>

#include <thread>

#include "case.h"

static spdlog::logger &comms_logger() {
#ifdef FIXED
    static auto &logger = *new spdlog::logger("comms", std::make_shared<spdlog::sinks::null_sink_mt>());
#else
    static spdlog::logger logger("comms", std::make_shared<spdlog::sinks::null_sink_mt>());
#endif
    return logger;
}

static void watchdog() {
    for (;; SLEEP_MS(5)) comms_logger().log(spdlog::level::info, spdlog::string_view_t("still alive"));
}

int main() {
    atexit([] { SLEEP_MS(300); });
    comms_logger().flush();
    std::thread(watchdog).detach();
}
