#include "case.h"

#include <stdexcept>

struct Connection {
    pthread_key_t last_error;
    NOINLINE Connection() {
        if (pthread_key_create(&last_error, nullptr))
            throw std::runtime_error("cannot open a connection");
    }
#ifdef FIXED
    ~Connection() { pthread_key_delete(last_error); }
#endif
};

int main() {
    for (int i = 0; i < 1100; i++)
        Connection connection;
}
