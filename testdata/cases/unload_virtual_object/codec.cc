#include "codec.h"

namespace {
struct Flac : Codec {
    int frames() const override { return 3; }
};
} // namespace

extern "C" Codec *make_codec() { return new Flac; }
