#include "case.h"

int main() { dlclose(LOAD(PLUGIN)); }
