#include "case.h"

#include <map>
#include <string>

struct Units {
    std::map<int, std::string> names{{1, "bytes"}, {2, "seconds"}};
    ~Units() { names.clear(); asm volatile("" ::: "memory"); }
};

NOINLINE static Units &units() {
    static Units unit_names;
    return unit_names;
}

struct Meter {
#ifdef FIXED
    Meter() { units(); }
#endif
    ~Meter() { puts(units().names.at(1).c_str()); }
};
static Meter traffic;

int main() { puts(units().names.at(2).c_str()); }
