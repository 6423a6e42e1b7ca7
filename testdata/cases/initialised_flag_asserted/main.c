#include "case.h"

void net_init(void), net_send(const char *);

NOINLINE static void send_goodbye(void) { net_send("bye"); }

int main(void) {
#ifdef FIXED
    net_init();
    atexit(send_goodbye);
#else
    atexit(send_goodbye);
    net_init();
#endif
    return 0;
}
