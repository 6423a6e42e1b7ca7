// A breakpoint of the program's own, with no handler, kills it.
#include "../program.h"

int main(void) {
  touch_probes();
  own_breakpoint();
}
