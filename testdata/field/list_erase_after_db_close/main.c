#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

struct order {
    struct order *next;
    int quantity;
};

static struct order *orders;

static int load_row(void *unused, int columns, char **values, char **names) {
    struct order *order = malloc(sizeof *order);
    *order = (struct order){orders, atoi(values[0])};
    orders = order;
    return 0;
}

__attribute__((noipa)) static void fulfil(struct order *order) {
    printf("shipping %d\n", order->quantity);
    free(order);
}

int main(void) {
    sqlite3 *db;
    sqlite3_open(":memory:", &db);
    sqlite3_exec(db, "values (1), (2), (3)", load_row, NULL, NULL);
    sqlite3_close(db);
    for (struct order *order = orders; order; order = order->next) fulfil(order);
    return 0;
}
