#include "case.h"

#include "list.h"

int list_free(struct list *list) {
    int count = list->length;
    free(list->items);
    free(list);
    return count;
}
