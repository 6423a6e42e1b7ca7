#include <node_api.h>
#include <uv.h>

static uv_async_t changes;

#ifdef FIXED
static void close_changes(void *unused) { uv_close((uv_handle_t *)&changes, NULL); }
#endif

NAPI_MODULE_INIT() {
    uv_loop_t *loop;
    napi_get_uv_event_loop(env, &loop);
    uv_async_init(loop, &changes, NULL);
    uv_unref((uv_handle_t *)&changes);
#ifdef FIXED
    napi_add_env_cleanup_hook(env, close_changes, NULL);
#endif
    return exports;
}
