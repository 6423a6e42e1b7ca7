#include "case.h"

struct list {
    long length;
    char **items;
};

int list_free(struct list *list);
