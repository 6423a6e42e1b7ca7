#include <stdlib.h>

void tenant_release(void *value) {
  if (*(char *)value == 'a') abort();
}
