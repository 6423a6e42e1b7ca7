#include <node_api.h>

#include <map>
#include <vector>

struct Transfer {
    napi_env env;
    std::vector<char> body = std::vector<char>(4096);

    explicit Transfer(napi_env env) : env(env) { account(body.size()); }
    ~Transfer() { account(-int64_t(body.size())); }
    void account(int64_t change) {
        int64_t total;
        napi_adjust_external_memory(env, change, &total);
    }
};

static std::map<int, Transfer> transfers;

static napi_value begin_transfer(napi_env env, napi_callback_info) {
    transfers.try_emplace(transfers.size(), env);
    return nullptr;
}

NAPI_MODULE_INIT() {
#ifdef FIXED
    napi_add_env_cleanup_hook(env, [](void *) { transfers.clear(); }, nullptr);
#endif
    napi_value begin;
    napi_create_function(env, "begin", NAPI_AUTO_LENGTH, begin_transfer, nullptr, &begin);
    return begin;
}
