#include <future>
#include <memory>

#include "case.h"

static sem_t sent, answered;

struct HttpOperation {
    std::future<void> result;
    NOINLINE ~HttpOperation() { puts("operation destroyed"); }
};

static std::shared_ptr<HttpOperation> request;

NOINLINE static void on_response() {
#ifndef FIXED
    request.reset();
#endif
    sem_post(&answered);
}

int main() {
    request = std::make_shared<HttpOperation>();
    request->result = std::async(std::launch::async, [] {
        sem_wait(&sent);
        on_response();
    });
    sem_post(&sent);
    sem_wait(&answered);
    request.reset();
}
