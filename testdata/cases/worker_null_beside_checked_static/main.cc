#include "case.h"
#include <string>
#include <thread>
struct Slow { ~Slow() { SLEEP_MS(500); } } slow;
static std::string path(60, 'p');
static sem_t opened;
struct Node { Node *volatile next; int value; };
static void parse_loop() {
    puts(path.c_str());
    sem_post(&opened);
    Node head{nullptr, 1};
    SLEEP_MS(120);
#ifdef FIXED
    if (head.next)
#endif
        printf("%d\n", head.next->value);
}
int main() { std::thread(parse_loop).detach(); sem_wait(&opened); }
