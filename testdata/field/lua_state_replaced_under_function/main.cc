#include <lua.hpp>
#include <memory>

#include "case.h"

struct Function {
    lua_State *lua;
    int reference;
    explicit Function(lua_State *lua) : lua(lua), reference(luaL_ref(lua, LUA_REGISTRYINDEX)) {}
    ~Function() { luaL_unref(lua, LUA_REGISTRYINDEX, reference); }
};

struct Transform {
    std::shared_ptr<lua_State> state;
    std::unique_ptr<Function> calculate;

    NOINLINE void init_engine(const char *script) {
#ifdef FIXED
        calculate.reset();
#endif
        state.reset(luaL_newstate(), lua_close);
        luaL_loadstring(state.get(), script);
        calculate = std::make_unique<Function>(state.get());
    }
};

int main() {
    Transform transform;
    transform.init_engine("return 1");
    transform.init_engine("return 2");
}
