#include "case.h"
#include "ledger.h"
static sem_t go;
static void *audit(void *page) { sem_wait(&go); return (void *)*(const volatile long *)page; }
int main(void) {
    pthread_t worker;
    struct book *book = book_open();
    sem_init(&go, 0, 0);
    pthread_create(&worker, NULL, audit, (void *)book_page(book));
#ifndef FIXED
    book_close(book);
#endif
    sem_post(&go);
    pthread_join(worker, NULL);
}
