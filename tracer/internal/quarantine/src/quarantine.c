// A library to preload that makes a use of freed memory fault, and remembers who freed it.
//
// A guarded block has pages of its own, which free takes away, so that any use of it faults at once.
// That costs a system call and a page, so only a bounded number of blocks get it: the first few that
// each place in the program allocates, as the long-lived objects that teardown frees mostly are.
// Every other block is poisoned: free fills it with pointers that fault and that name the block,
// and hands it to the real allocator only once newer blocks have pushed it out.
// What the program unmaps faults by itself, and is only noted.
//
// The library takes no lock, so fork and signal handlers need no care. It links against no
// particular libc, and leaves errno alone.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "state.h"
#ifdef __aarch64__
#include "arm64.h"
#else
#include "x86.h"
#endif

#define EXPORT __attribute__((visibility("default")))
#define CALLER \
    (&(struct caller){(uint64_t)__builtin_return_address(0), CALLERS_SP, *(uint64_t *)__builtin_frame_address(0)})
#define fetch_add(counter, n) __atomic_fetch_add(counter, n, __ATOMIC_RELAXED)

EXPORT struct state ortrace_state;
#define state ortrace_state

// Install rewrites the last letter to have freed blocks only set aside, whole and usable.
static volatile const char mode[] = "ortrace spares: n";
static bool spares(void) { return mode[sizeof mode - 2] == 'y'; }

// Install puts the signature of the frees to notice in the place of the zero.
static volatile const struct {
    char label[16];
    uint32_t signature;
} wanted = {"ortrace notices:", 0};

// The allocator that the program would have had.

static struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    void (*free)(void *);
    size_t (*usable_size)(void *);
    int (*munmap)(void *, size_t);
} real;

enum { ARENA_PAGES = 1 << 18 };
static char *arena;
// spread is how many times PAGE the kernel's pages are. That many times fewer blocks are guarded, in the same memory.
static uint64_t spread = 1;
static uint64_t main_thread, main_stack;
// guards is false under another allocator than libc's, whose own functions would choke on a guarded block.
static bool started, guards = true;

static uint64_t thread_pointer(void) { return (uint64_t)__builtin_thread_pointer(); }

static bool same_library(void *a, void *b) {
    Dl_info first, second;
    return dladdr(a, &first) && dladdr(b, &second) && first.dli_fbase == second.dli_fbase;
}

// start runs before there is a second thread, since making one allocates. What dlsym allocates is guarded.
static void start(void) {
    extern void *__libc_stack_end __attribute__((weak));
    started = true;
    spread = page_size() / PAGE;
    main_thread = thread_pointer();
    main_stack = (uint64_t)(&__libc_stack_end ? __libc_stack_end : __builtin_frame_address(0));
    long size = (long)ARENA_PAGES * PAGE;
    long mapped = raw_syscall(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (mapped > 0) {
        arena = (char *)mapped;
        raw_syscall(SYS_madvise, mapped, size, MADV_NOHUGEPAGE, 0, 0);
    }
    real.malloc = dlsym(RTLD_NEXT, "malloc");
    real.calloc = dlsym(RTLD_NEXT, "calloc");
    real.realloc = dlsym(RTLD_NEXT, "realloc");
    real.aligned_alloc = dlsym(RTLD_NEXT, "aligned_alloc");
    real.munmap = dlsym(RTLD_NEXT, "munmap");
    real.free = dlsym(RTLD_NEXT, "free");
    void *usable_size = dlsym(RTLD_NEXT, "malloc_usable_size");
    if (same_library(usable_size, real.free)) real.usable_size = usable_size;
    guards = !spares() && same_library(real.free, dlsym(RTLD_NEXT, "fopen"));
}

// Places and stacks.

// seen counts the calls from one place, up to 255. The depth of the stack and the size tell
// apart the callers of a wrapper such as operator new. A place that loses its entry starts again.
static unsigned seen(const struct caller *from, size_t size) {
    static uint16_t places[1 << 17];
    uint64_t hash = (from->pc ^ from->sp << 20 ^ size << 44) * 0x9e3779b97f4a7c15;
    uint16_t *entry = &places[hash >> 47], tag = hash >> 31 & 0xff00;
    unsigned count = (*entry & 0xff00) == tag ? *entry & 0xff : 0;
    if (count < 0xff) *entry = tag | (count + 1);
    return count;
}

// readable asks the kernel, which copies the mask before it finds that the request makes no sense.
static bool readable(uint64_t addr) {
    enum { FAULT = -14, NONSENSE = -1 };
    return raw_syscall(SYS_rt_sigprocmask, NONSENSE, addr, 0, 8, 0) != FAULT;
}

// stack_end returns how far up from sp can be read. A thread's stack ends at its thread pointer. The stack
// of a coroutine or a signal handler has no known end, and shows by the hole between it and the thread's.
static uint64_t stack_end(uint64_t sp) {
    enum { LARGEST = 8 << 20 };
    static __thread uint64_t checked;
    uint64_t top = thread_pointer() == main_thread ? main_stack : thread_pointer();
    if (top - sp < LARGEST) {
        if (!checked) checked = top & -PAGE;
        while (checked > sp && readable(checked - PAGE)) checked -= PAGE;
        if (checked <= sp) return top;
    }
    return (sp | (PAGE - 1)) + 1;
}

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

// remember fills in a record whose size is set.
static void remember(struct record *r, const struct caller *from, bool deep) {
    // A module keeps its offset in a page, and a call its depth in the stack, wherever they are put.
    uint64_t depth = stack_end(from->sp) - from->sp;
    r->signature = (from->pc % PAGE ^ depth << 12 ^ (uint64_t)r->size << 36) * 0x9e3779b97f4a7c15 >> 32 | 1;
    bool notice = r->signature == wanted.signature;
    deep |= notice;
    uint64_t below = deep ? BELOW : 0, size = depth + below, most = deep ? DEEP : SHALLOW;
    if (size > most) size = most;
    r->stack = fetch_add(deep ? &state.deep_head : &state.shallow_head, size);
    char *copy = deep ? &state.deep[r->stack % DEEP_BYTES] : &state.shallow[r->stack % SHALLOW_BYTES];
    memcpy(copy, (void *)(from->sp - below), size);
    r->stack_size = size;
    r->deep = deep;
    r->caller = *from;
    r->thread = thread_pointer();
    r->time = now();
    if (notice) *(volatile uint64_t *)&state.noticed = r->time;
}

static void remember_birth(struct birth *b, const struct caller *from) {
    uint64_t depth = stack_end(from->sp) - from->sp;
    b->time = now();
    b->pc = from->pc;
    b->sp = from->sp;
    b->fp = from->fp;
    b->stack_size = depth < BIRTH ? depth : BIRTH;
    memcpy(b->stack, (void *)from->sp, b->stack_size);
}

// freed_again faults on behalf of a second free, at an address that names the block.
static void freed_again(void *block, uint64_t addr) {
    *(volatile uint64_t *)&state.again = (uint64_t)block;
    *(volatile char *)addr;
}

// Guarded blocks.

// MARGIN keeps a block from the start of its page, so that an overrun of the block before is not taken for a use of it.
enum { MARGIN = 128 };
static uint16_t record_of_page[ARENA_PAGES];

static uint64_t pages_for(size_t size) { return (size + MARGIN + spread * PAGE - 1) / PAGE & -spread; }

static struct record *guarded(void *block) {
    uint64_t page = ((uint64_t)block - (uint64_t)arena) / PAGE;
    return arena && page < ARENA_PAGES ? &state.guarded[record_of_page[page]] : NULL;
}

// guard returns a zeroed block, or NULL if this one is not to be guarded.
static void *guard(size_t size, const struct caller *from) {
    enum { EVERY_BLOCK = GUARDED / 4, EACH_PLACE = 2, LARGEST = 16 << 20 };
    // The upper half counts blocks and the lower half pages, so that one addition takes both.
    static uint64_t taken;
    if (!started) start();
    if (!guards || !arena || size > LARGEST || (taken >> 32) * spread >= GUARDED) return NULL;
    if ((taken >> 32) * spread >= EVERY_BLOCK && seen(from, size) >= EACH_PLACE) return NULL;
    uint64_t pages = pages_for(size);
    if ((uint32_t)taken + pages > ARENA_PAGES) return NULL;
    uint64_t before = fetch_add(&taken, 1ul << 32 | pages), index = before >> 32, page = (uint32_t)before;
    if (index >= GUARDED || page + pages > ARENA_PAGES) return NULL;
    // Blocks at one offset in their pages would all compete for the same lines of the cache.
    uint64_t slack = (pages * PAGE - MARGIN - size) % (PAGE - MARGIN);
    char *block = arena + page * PAGE + MARGIN + (index * 320 % (slack + 1) & -64);
    for (uint64_t i = 0; i < pages; i++) record_of_page[page + i] = index;
    remember_birth(&state.births[index], from);
    state.guarded[index].size = size;
    state.guarded[index].block = (uint64_t)block;
    return block;
}

static void revoke(struct record *r, void *block, const struct caller *from) {
    // libc aborts on a pointer that is not the start of a block.
    if (r->block != (uint64_t)block) __builtin_trap();
    if (r->time) freed_again(block, r->block);
    remember(r, from, true);
    uint64_t first = r->block & -PAGE, size = pages_for(r->size) * PAGE;
    raw_syscall(SYS_mprotect, first, size, PROT_NONE, 0, 0);
    // The first page keeps its content for the tracer, which looks there for the function that was called to free it.
    uint64_t kept = spread * PAGE;
    if (size > kept) raw_syscall(SYS_madvise, first + kept, size - kept, MADV_DONTNEED, 0, 0);
}

// Poisoned blocks.

static uint64_t frees, oldest, held;

static void evict(struct record *r) {
    uint32_t size = r->size;
    void *block = (void *)__atomic_exchange_n(&r->block, 0, __ATOMIC_ACQ_REL);
    if (!block) return;
    fetch_add(&held, -(uint64_t)size);
    real.free(block);
}

static void check_not_poisoned(void *block) {
    uint64_t first = *(uint64_t *)block;
    if (first >> 44 == POISON >> 44 && state.poisoned[(first >> NUMBER_SHIFT) % POISONED].block == (uint64_t)block) {
        freed_again(block, first);
    }
}

// fill makes neighbouring words differ: a dead vector whose begin equals its end would hide the bug.
// Their low ten bits are zero, so that libc takes a dead mutex for a plain one that is locked.
static void fill(uint64_t *words, size_t size, uint64_t number) {
    enum { MOST = 16 << 10 };
    uint64_t count = (size < MOST ? size : MOST) / 8, base = POISON | number << NUMBER_SHIFT;
    for (uint64_t i = 0; i < count; i++) words[i] = base + (i % 512 << 10);
}

// affordable rations the frees of busy places, since holding a block back costs the program a warm cache. The
// ration builds up while it is not used, so a burst at teardown is seen whole. Threads may miscount it a little.
static bool affordable(void) {
    enum { NS_EACH = 20000, LOOK_EVERY = 1024 };
    static __thread unsigned refused;
    static int64_t ration;
    static uint64_t granted;
    if (ration <= 0 && refused++ % LOOK_EVERY == 0) {
        uint64_t time = now(), earned = (time - granted) / NS_EACH;
        ration = earned < POISONED ? earned : POISONED;
        granted = time;
    }
    return ration > 0 && ration--;
}

static void poison(void *block, const struct caller *from) {
    enum { DEEP_EACH_PLACE = 4, BUSY = 16 };
    check_not_poisoned(block);
    unsigned earlier = seen(from, 0);
    if (earlier >= BUSY && !affordable()) return real.free(block);
    size_t size = real.usable_size ? real.usable_size(block) : 0;
    if (size < 8 || size > POISONED_BYTES / 4) return real.free(block);
    uint64_t number = fetch_add(&frees, 1);
    struct record *r = &state.poisoned[number % POISONED];
    evict(r);
    r->size = size;
    remember(r, from, earlier < DEEP_EACH_PLACE || seen(from, size) == 0);
    r->number = number & NUMBER_MASK;
    if (!spares()) fill(block, size, r->number);
    fetch_add(&held, size);
    __atomic_store_n(&r->block, (uint64_t)block, __ATOMIC_RELEASE);
    while (__atomic_load_n(&held, __ATOMIC_RELAXED) > POISONED_BYTES && oldest < number) {
        if (number - oldest >= POISONED) oldest = number - POISONED + 1;
        evict(&state.poisoned[fetch_add(&oldest, 1) % POISONED]);
    }
}

// The allocator's interface.

__attribute__((noinline)) static void release(void *block, const struct caller *from) {
    if (!block) return;
    if (!started) start();
    volatile struct freeing *latest = &state.freeing[thread_pointer() * 0x9e3779b97f4a7c15 >> 56];
    latest->thread = thread_pointer();
    latest->pointer = (uint64_t)block;
    struct record *r = guarded(block);
    if (r) revoke(r, block, from);
    else poison(block, from);
}

static void *allocate(size_t size, const struct caller *from) {
    void *block = guard(size, from);
    return block || !real.malloc ? block : real.malloc(size);
}

EXPORT void *malloc(size_t size) { return allocate(size, CALLER); }

// free is so short that the compiler has no use for the registers that its caller keeps. It leaves the top of its
// frame as it finds it until that has been copied, and then wipes it, so that the next free sees no trace of this one.
EXPORT void free(void *block) {
    struct {
        struct caller caller;
        volatile uint64_t traces[BELOW / 8 - 2];
    } frame;
    struct caller *from = &frame.caller;
    *from = *CALLER;
    __asm__(SAVE_KEPT
            : "=m"(from->kept[0]), "=m"(from->kept[1]), "=m"(from->kept[2]), "=m"(from->kept[3]), "=m"(from->kept[4]));
    release(block, from);
    for (size_t i = 0; i < BELOW / 8 - 2; i++) frame.traces[i] = 0;
}

EXPORT int munmap(void *start_of_range, size_t size) {
    static unsigned count;
    if (!started) start();
    int result = real.munmap(start_of_range, size);
    if (result == 0) {
        struct record *r = &state.unmapped[fetch_add(&count, 1) % UNMAPPED];
        r->block = 0;
        r->size = size < UINT32_MAX ? size : UINT32_MAX;
        remember(r, CALLER, true);
        r->block = (uint64_t)start_of_range;
    }
    return result;
}

EXPORT void *calloc(size_t count, size_t size) {
    size_t total;
    void *block = guard(__builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total, CALLER);
    return block || !real.calloc ? block : real.calloc(count, size);
}

EXPORT void *realloc(void *old, size_t size) {
    if (!old) return allocate(size, CALLER);
    if (!started) start();
    struct record *r = guarded(old);
    if (!r) {
        check_not_poisoned(old);
        return real.realloc(old, size);
    }
    void *block = NULL;
    if (size) {
        block = allocate(size, CALLER);
        if (!block) return NULL;
        memcpy(block, old, size < r->size ? size : r->size);
    }
    revoke(r, old, CALLER);
    return block;
}

EXPORT size_t malloc_usable_size(void *block) {
    if (!started) start();
    struct record *r = guarded(block);
    if (r) return r->size;
    return real.usable_size ? real.usable_size(block) : 0;
}

// musl refuses aligned blocks to a program that replaces malloc and not this.
EXPORT void *aligned_alloc(size_t alignment, size_t size) {
    if (!started) start();
    return real.aligned_alloc(alignment, size);
}

// The C++ library's operator delete calls free, but jemalloc's and tcmalloc's do not. Theirs are taken
// over. Any other is passed on to, as it may belong to an operator new that does not use malloc.
typedef void deleter(void *, size_t, size_t);

static deleter *next_deleter(const char *symbol) {
    if (!started) start();
    deleter *next = dlsym(RTLD_NEXT, symbol);
    return next && !same_library(next, real.free) ? next : (deleter *)free;
}

// The first call of each uses the stack, and so wipes out the traces of its caller. Looking them up early spares that.
#define DELETE(symbol) \
    static deleter *next##symbol; \
    __attribute__((constructor)) static void find##symbol(void) { \
        if (dlsym(RTLD_NEXT, #symbol)) next##symbol = next_deleter(#symbol); \
        else dlerror(); \
    } \
    __attribute__((noinline)) static void first##symbol(void *block, size_t a, size_t b) { \
        next##symbol = next_deleter(#symbol); \
        __attribute__((musttail)) return next##symbol(block, a, b); \
    } \
    EXPORT void symbol(void *block, size_t a, size_t b) { \
        __attribute__((musttail)) return (next##symbol ? next##symbol : first##symbol)(block, a, b); \
    }

DELETE(_ZdlPv)
DELETE(_ZdaPv)
DELETE(_ZdlPvm)
DELETE(_ZdaPvm)
DELETE(_ZdlPvSt11align_val_t)
DELETE(_ZdlPvmSt11align_val_t)
