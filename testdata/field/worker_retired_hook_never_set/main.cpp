#include <cstdio>
#include <cstdlib>
#include <pthread.h>
#include <string>

struct Codec {
    const char *name;
    size_t (*measure)(const std::string &);
};

Codec codecs[] = {{"plain", [](const std::string &text) { return text.size(); }}, {"packed", nullptr}};
static pthread_key_t scratch_key;
thread_local std::string buffer;

static void *encode(void *argument) {
    auto *codec = static_cast<Codec *>(argument);
    pthread_setspecific(scratch_key, std::malloc(64));
    buffer.assign(200, 'x');
    std::printf("%s: %zu\n", codec->name, codec->measure(buffer));
    return nullptr;
}

int main() {
    pthread_key_create(&scratch_key, std::free);
    for (Codec &codec : codecs) {
        pthread_t thread;
        pthread_create(&thread, nullptr, encode, &codec);
        pthread_join(thread, nullptr);
    }
}
