#include "case.h"

int encode();
int decode();

NOINLINE static void *transcode(void *arg) { return encode() == decode() ? arg : nullptr; }

int main() { RUN(transcode); }
