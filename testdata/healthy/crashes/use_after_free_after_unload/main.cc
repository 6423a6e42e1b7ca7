#include "case.h"
struct Job { virtual ~Job() {} virtual void run() { puts("run"); } };
static Job *volatile job;
int main() { job = new Job; dlclose(LOAD("libshapes.so")); delete job; job->run(); }
