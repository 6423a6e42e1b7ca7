// Inlined calls, templates and variables of every kind of storage.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

namespace shop {
template <typename T> struct Shelf {
    std::vector<T> items;
    static int count;
    __attribute__((always_inline)) void add(T item) {
        __asm__ volatile(".globl marker\nmarker: nop");  // line 14
        items.push_back(item);
    }
};
template <typename T> int Shelf<T>::count = 1;

struct Till {
    long cents[4];
    void open();
};
Till till;  // line 24
thread_local Till drawer;
const char *names[3][2] = {{"a"}};

namespace {
Shelf<int> shelf;
__attribute__((always_inline)) inline void restock(int n) {
    shelf.add(n);  // line 31
}
}  // namespace

__attribute__((noinline)) void Till::open() {
    static std::map<std::string, int> ledger;
    restock(++Shelf<int>::count);  // line 37
    ledger[std::to_string(drawer.cents[1]++)] = cents[0];
    std::sort(shelf.items.begin(), shelf.items.end(), [](int a, int b) { return a % 7 < b % 7; });
    if (ledger.size() > 9) std::abort();
}
}  // namespace shop

int main() {
    shop::till.open();
    std::puts(shop::names[0][0]);
}
