#include "case.h"
#include <memory>
#include <vector>
struct Backend { int writes; };
struct Cache { Backend *volatile backend = nullptr; NOINLINE ~Cache() {
#ifdef FIXED
    if (backend)
#endif
        printf("%d\n", backend->writes);
} };
static std::unique_ptr<Cache> cache;
static std::vector<int> ports{80, 443};
int main() { cache = std::make_unique<Cache>(); return ports[0] != 80; }
