#include "case.h"

#include "codec.h"

struct CodecSlot {
    Codec *codec = nullptr;
    NOINLINE ~CodecSlot() { delete codec; }
};
static CodecSlot active_codec;

int main() {
    void *lib = LOAD("libcodec.so");
    active_codec.codec = reinterpret_cast<Codec *(*)()>(dlsym(lib, "make_codec"))();
    printf("%d frames\n", active_codec.codec->frames());
#ifdef FIXED
    delete active_codec.codec;
    active_codec.codec = nullptr;
#endif
    dlclose(lib);
}
