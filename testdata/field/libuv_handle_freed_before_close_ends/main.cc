#include <uv.h>

#include <memory>

#include "case.h"

struct Connection {
#ifdef FIXED
    uv_async_t &wakeup = *new uv_async_t;
    ~Connection() { uv_close((uv_handle_t *)&wakeup, [](uv_handle_t *handle) { delete (uv_async_t *)handle; }); }
#else
    char name[32] = "publisher";
    uv_async_t wakeup;
    ~Connection() { uv_close((uv_handle_t *)&wakeup, nullptr); }
#endif
    explicit Connection(uv_loop_t *loop) { uv_async_init(loop, &wakeup, nullptr); }
};

int main() {
    uv_loop_t *loop = uv_default_loop();
    auto connection = std::make_unique<Connection>(loop);
    uv_run(loop, UV_RUN_NOWAIT);
    connection.reset();
    uv_run(loop, UV_RUN_DEFAULT);
    return uv_loop_close(loop);
}
