#include <string>

#include "case.h"

struct Stream {
    virtual ~Stream() = default;
    virtual void write(const std::string &data) = 0;
};

struct MemoryStream : Stream {
    size_t written = 0;
    void write(const std::string &data) override { written += data.size(); }
};

__attribute__((noipa)) static Stream *create_stream() { return new MemoryStream; }

struct OutputAdaptor {
    Stream *stream;
    std::string pending;
    NOINLINE ~OutputAdaptor() {
        stream->write(pending);
        pending.clear();
    }
};

NOINLINE static void save_model() {
    Stream *stream = create_stream();
#ifdef FIXED
    { OutputAdaptor out{stream, "weights"}; }
#else
    OutputAdaptor out{stream, "weights"};
#endif
    delete stream;
}

int main() { save_model(); }
