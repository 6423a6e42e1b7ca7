#include <pybind11/pybind11.h>

#include <memory>
#include <set>

namespace py = pybind11;

struct Statement;

struct Connection {
    std::set<Statement *> open;
    ~Connection() { printf("closing with %zu statements\n", open.size()); }
};

struct Statement {
    Connection &connection;
    explicit Statement(Connection &connection) : connection(connection) { connection.open.insert(this); }
    ~Statement() { printf("%zu statements were open\n", connection.open.size()); }
};

PYBIND11_MODULE(MODULE, m) {
    py::class_<Connection>(m, "Connection").def(py::init());
#ifdef FIXED
    py::class_<Statement>(m, "Statement").def(py::init<Connection &>(), py::keep_alive<1, 2>());
#else
    py::class_<Statement>(m, "Statement").def(py::init<Connection &>());
#endif
}
