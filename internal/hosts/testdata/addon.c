// A Node addon that keeps what an environment gave it for longer than that lives.
#include <node_api.h>
#include <stdlib.h>

static napi_env kept_env;
static napi_ref kept;

static void forget_config(void) {
    napi_value config;
    napi_handle_scope scope;
    napi_open_handle_scope(kept_env, &scope);
    napi_get_reference_value(kept_env, kept, &config);
    napi_close_handle_scope(kept_env, scope);
    napi_delete_reference(kept_env, kept);
}

#ifdef FIXED
static void forget_in_time(void *unused) { forget_config(); }
#endif

NAPI_MODULE_INIT() {
    kept_env = env;
    napi_create_reference(env, exports, 1, &kept);
#ifdef FIXED
    napi_add_env_cleanup_hook(env, forget_in_time, NULL);
#else
    atexit(forget_config);
#endif
    return exports;
}
