#include "case.h"
namespace wire { void Retain(int); void Release(int); void ShutdownWireLibrary(); }
struct Config { Config() { wire::Retain(1); } ~Config() { wire::Release(1); } };
Config defaults;
int main() {
#ifndef FIXED
    atexit(wire::ShutdownWireLibrary);
#endif
}
