#include <pybind11/embed.h>

#include "case.h"

namespace py = pybind11;

class PluginHost {
public:
    void load(const char *name) { plugin = py::module_::import(name); }
    NOINLINE ~PluginHost() { puts("unloading"); }

private:
#ifdef FIXED
    py::scoped_interpreter interpreter;
    py::module_ plugin;
#else
    py::module_ plugin;
    py::scoped_interpreter interpreter;
#endif
};

int main() {
    PluginHost host;
    host.load("colorsys");
}
