#include "case.h"
#include <memory>
struct Client { long socket[6]; };
static std::unique_ptr<Client> primary;
static std::unique_ptr<Client> &other() { static std::unique_ptr<Client> backup; return backup; }
int main() {
    primary.reset(new Client);
#ifdef FIXED
    other().reset(new Client);
#else
    other().reset(primary.get());
#endif
}
