#include "case.h"

#include "list.h"

static struct list *anchors;

void yaml_parse(void) {
    anchors = malloc(sizeof *anchors);
    *anchors = (struct list){3, calloc(3, sizeof(char *))};
}

__attribute__((destructor)) static void yaml_fini(void) { printf("%d anchors\n", list_free(anchors)); }
