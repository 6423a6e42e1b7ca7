// With LIBRARY, two lazy statics. Without, a program whose global uses the one that its argument names after exit has destroyed it.
#ifdef LIBRARY
namespace {
struct Counter {
  int *volatile count = new int();
  ~Counter() { delete count, count = nullptr; }
};
} // namespace

int count_reads() {
  static Counter reads;
  return ++*reads.count;
}

int count_writes() {
  static Counter writes;
  return *writes.count += 2;
}
#else
int count_reads(), count_writes();

struct Last {
  int (*count)();
  ~Last() { count(); }
} last;

int main(int, char **argv) {
  last.count = argv[1][0] == 'r' ? count_reads : count_writes;
  last.count();
}
#endif
