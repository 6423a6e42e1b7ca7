// Has a global whose first words are a password, and one whose first word is a pointer.
#include <cstdio>
#include <cstring>
#include <memory>

struct Login {
    char words[2][8];
    ~Login() { std::puts(words[0]); }
} login;

std::unique_ptr<int> owner(new int);

int main() {
    std::strcpy(login.words[0], "hunter2");
    std::strcpy(login.words[1], "pass12");
    std::fprintf(stderr, "%p\n", static_cast<void *>(owner.get()));
}
