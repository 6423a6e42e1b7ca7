// One small bug for each argument. With a second argument, the program first allocates so much that
// its later blocks get no pages of their own, and are only poisoned.
#include <atomic>
#include <cassert>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <map>
#include <mutex>
#include <string>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define FUNCTION __attribute__((noipa))

struct Sink {
    virtual void put() { puts("put"); }
    long lines = 0;
};
static Sink *sink;
static volatile long total;

FUNCTION void sink_close() { delete sink; }
FUNCTION void sink_rotate() { delete sink; }
FUNCTION void sink_forget() { sink = nullptr; }
FUNCTION void sink_cleanup() {
    if (getenv("NEVER_SET")) sink = nullptr;
}
FUNCTION void last_line() { sink->put(); total = 0; }
FUNCTION void count_lines() { total = sink->lines; }
FUNCTION void peek(const long *value) { total = *value; }

struct Link { Sink *sinks[4]; };
FUNCTION Link *link_new() { return new Link{{new Sink, new Sink, new Sink, new Sink}}; }
FUNCTION void link_shutdown(Link *link) { link->sinks[2] = nullptr; }
FUNCTION void link_send(Link *link, long n) { total = link->sinks[n]->lines; }

struct Queue { long items; std::mutex lock; };
FUNCTION void queue_stop(Queue *queue) { delete queue; }
FUNCTION void queue_push(Queue *queue) {
    std::lock_guard<std::mutex> hold(queue->lock);
    queue->items++;
}

struct Scratch {
    Sink *own = new Sink;
    FUNCTION ~Scratch() { delete own; }
};

// The cleanup is called through the block that it frees, and ends in a jump to free.
struct Plugin { Sink *sink; void (*destroy)(Plugin *); };
FUNCTION void plugin_destroy(Plugin *plugin) { free(plugin); }
FUNCTION void plugin_drop(Plugin *plugin) { plugin->destroy(plugin); total = 0; }
FUNCTION void plugin_run(Plugin *plugin) { total = plugin->sink->lines; }

static bool running;
FUNCTION void engine_stop() { running = false; }
FUNCTION void engine_step() { assert(running); }

static long open_files = 2;
FUNCTION void close_one() { open_files--; }
FUNCTION void check_none_open() { assert(open_files == 0); }

// The cleanup is called through a pointer that is gone by the time of the crash.
static void (*volatile on_drop)(Plugin *);
FUNCTION void plugin_finish(Plugin *plugin) { peek(&plugin->sink->lines); free(plugin); }
FUNCTION void plugin_unload(Plugin *plugin) { on_drop(plugin); on_drop = nullptr; }

// More lies between the free and the cleanup than the library copies of a stack.
FUNCTION void with_large_frame() {
    char buffer[20000];
    peek((long *)buffer);
    sink_rotate();
    total = 0;
}
FUNCTION void server_shutdown() { with_large_frame(); total = 0; }

struct Owner {
    void *child;
    FUNCTION ~Owner() { free(child); total = 0; }
};
static long first_child[4];
FUNCTION void own_a_local() {
    long local[4] = {};
    Owner owner{local + 2};
}
FUNCTION void discard(void *pointer) { free(pointer); total = 0; }

struct Pool {
    Sink *own = new Sink;
    FUNCTION ~Pool() { delete own; total = 0; }
};
struct Lease {
    Sink *borrowed;
    FUNCTION ~Lease() { total = borrowed->lines; }
};
struct Service {
    Lease lease;
    Pool pool;
    FUNCTION ~Service() {}
};

static long *table;
FUNCTION void table_open() { table = (long *)mmap(nullptr, 1 << 16, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
FUNCTION void table_close() { munmap(table, 1 << 16); }
FUNCTION void table_shrink() { munmap(table, 1 << 16); }

FUNCTION void dangling_string() {
    const char *text = std::string(100, 'x').c_str();
    peek((const long *)text);
}

FUNCTION void crowd() {
    for (int size = 0; size < 20000; size++) total = (long)malloc(size % 10000 + 1);
}

static const std::map<std::string, void (*)()> bugs = {
    {"healthy", [] {
         sink = new Sink;
         atexit(sink_close);
         atexit(last_line);
     }},
    {"order", [] {
         sink = new Sink;
         atexit(last_line);
         atexit(sink_close);
     }},
    {"handled", [] {
         signal(SIGSEGV, [](int) { _exit(3); });
         sink = new Sink;
         atexit(last_line);
         atexit(sink_close);
     }},
    {"child", [] {
         sink = new Sink;
         sink_close();
         if (fork() == 0) last_line();
         wait(nullptr);
     }},
    {"survived", [] {
         sink = new Sink;
         puts("once");
         atexit(count_lines);
         atexit(sink_close);
     }},
    {"ordinary", [] {
         sink = new Sink;
         sink_rotate();
         last_line();
     }},
    {"ordinary-survived", [] {
         sink = new Sink;
         sink_rotate();
         count_lines();
     }},
    {"twice", [] {
         sink = new Sink;
         sink_close();
         atexit(sink_close);
     }},
    {"method", [] {
         Plugin *plugin = (Plugin *)malloc(sizeof *plugin);
         *plugin = {new Sink, plugin_destroy};
         plugin_drop(plugin);
         plugin_run(plugin);
     }},
    {"member", [] {
         Link *link = link_new();
         link_shutdown(link);
         link_send(link, 2);
     }},
    {"withdrawn", [] {
         sink = new Sink;
         sink_forget();
         atexit(last_line);
         atexit(sink_cleanup);
     }},
    {"two-bugs", [] {
         Link *link = link_new();
         Sink *gone = link->sinks[0];
         delete gone;
         peek(&gone->lines);
         sink = new Sink;
         atexit(last_line);
         atexit(sink_forget);
     }},
    {"dead-thread", [] {
         std::thread([] {
             static thread_local Scratch scratch;
             sink = scratch.own;
         }).join();
         last_line();
     }},
    {"mutex", [] {
         Queue *queue = new Queue();
         std::atomic<bool> stopped{false};
         std::thread pusher([&] {
             while (!stopped) usleep(1000);
             queue_push(queue);
         });
         queue_stop(queue);
         stopped = true;
         pusher.join();
     }},
    {"flag", [] {
         running = true;
         atexit(engine_step);
         atexit(engine_stop);
     }},
    {"count", [] {
         atexit(check_none_open);
         atexit(close_one);
     }},
    {"jumped", [] {
         Plugin *plugin = (Plugin *)malloc(sizeof *plugin);
         *plugin = {new Sink, nullptr};
         on_drop = plugin_finish;
         plugin_unload(plugin);
         peek((long *)plugin);
     }},
    {"deep", [] {
         sink = new Sink;
         server_shutdown();
         last_line();
     }},
    {"static-child", [] { Owner owner{first_child + 2}; }},
    {"local-child", own_a_local},
    {"member-child", [] { Owner owner{&(new Link{})->sinks[2]}; }},
    {"ordinary-static", [] { discard(first_child + 2); }},
    {"members", [] {
         Service service;
         service.lease.borrowed = service.pool.own;
     }},
    {"unmapped", [] {
         table_open();
         table_close();
         peek(table + 999);
     }},
    {"ordinary-unmapped", [] {
         table_open();
         table_shrink();
         peek(table);
     }},
    {"ordinary-temporary", dangling_string},
    {"once", [] {
         if (open("ran", O_CREAT | O_EXCL, 0600) >= 0) atexit(last_line);
     }},
};

int main(int argc, char **argv) {
    if (argc > 2) crowd();
    bugs.at(argv[1])();
    return 0;
}
