#include <list>
#include <lua.hpp>

#include "case.h"

struct State {
    lua_State *lua = luaL_newstate();
    ~State() { lua_close(lua); }
};

struct Function {
    lua_State *lua;
    int reference;
    explicit Function(lua_State *lua) : lua(lua), reference(luaL_ref(lua, LUA_REGISTRYINDEX)) {}
    ~Function() { luaL_unref(lua, LUA_REGISTRYINDEX, reference); }
};

#ifdef FIXED
State scripting;
std::list<Function> frame_events;
#else
std::list<Function> frame_events;
State scripting;
#endif

int main() {
    luaL_loadstring(scripting.lua, "return 1");
    frame_events.emplace_back(scripting.lua);
}
