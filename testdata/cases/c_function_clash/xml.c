#include "case.h"

struct list {
    struct list *next;
};

int list_free(struct list *list) {
    int count = 0;
    for (struct list *next; list; list = next, count++) {
        next = list->next;
        free(list);
    }
    return count;
}

int xml_parse(void) { return list_free(calloc(1, sizeof(struct list))); }
