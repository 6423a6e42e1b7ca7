#include "case.h"

struct Buffer {
    Buffer();
    char *data;
};
NOINLINE Buffer::Buffer() : data(static_cast<char *>(calloc(1, 64))) {}

extern "C" __attribute__((visibility("default"))) int decode() {
    Buffer buffer;
    return buffer.data[0];
}
