#include <pybind11/functional.h>

struct Dispatcher {
    std::function<void()> callback;
    static Dispatcher &get() {
        static Dispatcher singleton;
        return singleton;
    }
};

PYBIND11_MODULE(MODULE, m) {
    m.def("subscribe", [](std::function<void()> callback) { Dispatcher::get().callback = callback; });
}
