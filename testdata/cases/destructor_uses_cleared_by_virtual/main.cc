#include "case.h"
#include <memory>
#include <vector>
struct Device { int textures = 1; };
Device *g_device;
struct Module { virtual ~Module() {} };
struct Graphics : Module { Graphics() { g_device = new Device; } ~Graphics() override { delete g_device; g_device = nullptr; } };
struct Audio : Module { ~Audio() override { puts("audio"); } };
struct Texture { ~Texture() { printf("%d\n", --g_device->textures); } };
static std::unique_ptr<Texture> splash;
static std::vector<std::unique_ptr<Module>> modules;
int main() {
    modules.emplace_back(new Audio);
    modules.emplace_back(new Graphics);
    splash.reset(new Texture);
#ifdef FIXED
    splash.reset();
#endif
}
