#include "case.h"
#include <vector>
#define API __attribute__((visibility("default")))
namespace wire {
struct Pool { std::vector<int> live{0, 0, 0}; };
static Pool *generated_pool;
static std::vector<void (*)()> *shutdown_functions;
static void DeleteGeneratedPool() { delete generated_pool; generated_pool = nullptr; }
API void Retain(int type) {
    if (!generated_pool) {
        generated_pool = new Pool;
        shutdown_functions = new std::vector<void (*)()>{DeleteGeneratedPool};
    }
    generated_pool->live[type]++;
}
API void Release(int type) { generated_pool->live[type]--; }
API void ShutdownWireLibrary() {
    for (auto function : *shutdown_functions) function();
    delete shutdown_functions;
    shutdown_functions = nullptr;
}
}
