#include "case.h"

static pthread_key_t slots[64];

int main(void) {
    for (int i = 0; i < 64; i++)
        if (pthread_key_create(&slots[i], free)) return 2;
    return 0;
}
