// What the library remembers. quarantine.go reads it from the process, and mirrors this layout.

#include <stddef.h>
#include <stdint.h>

// The sizes bound the library's memory: 64 MB of guarded pages, 48 MB of poisoned
// blocks, 48 MB of the stacks of frees, 13 MB of those of allocations and 16 MB of records.
enum {
    PAGE = 4096,
    GUARDED = 1 << 14,
    POISONED = 1 << 17,
    POISONED_BYTES = 48 << 20,
    DEEP_BYTES = 32 << 20,
    SHALLOW_BYTES = 16 << 20,
    // A deep copy of a stack reaches main from inside most libraries. A shallow one holds a few calls.
    DEEP = 8192,
    SHALLOW = 384,
    BIRTH = 768,
    // A deep copy starts this far below the caller, where a function that jumped to free has left its traces.
    BELOW = 144,
    UNMAPPED = 256,
    FREEING = 256,
};

// A poisoned word is an address in the kernel's half, so that its use faults with no mapping needed.
// Bits 20 to 43 hold the number of the free. The rest leaves room for an offset either way.
#define POISON 0xffffa00000040000
enum { NUMBER_SHIFT = 20, NUMBER_MASK = (1 << 24) - 1 };

// A caller is the registers from which the stack of a call can be unwound.
struct caller {
    uint64_t pc, sp, fp;
    // kept are five callee-saved registers, through which the caller may have called a function that jumped to free. They may all be 0.
    uint64_t kept[5];
};

struct record {
    // block is 0 in a record that is not in use, and time is 0 until the block is freed.
    uint64_t block, time;
    // thread is the thread pointer.
    uint64_t thread;
    struct caller caller;
    // stack counts the bytes that the ring had taken before this copy.
    uint64_t stack;
    uint32_t size, number;
    uint16_t stack_size, deep;
    // signature is the same for this free in another run of the program, and for few others.
    uint32_t signature;
};

// A birth is the call that allocated a guarded block.
struct birth {
    uint64_t time, pc, sp, fp, stack_size;
    char stack[BIRTH];
};

// Freeing is the latest pointer that a thread has given to free. It fills a line of the cache.
struct freeing {
    uint64_t thread, pointer, unused[6];
};

struct state {
    // again is the block that was just freed for the second time.
    uint64_t again;
    // noticed is written after each free with the signature that was asked for. The tracer watches it.
    uint64_t noticed;
    uint64_t deep_head, shallow_head;
    struct freeing freeing[FREEING];
    struct record guarded[GUARDED];
    struct record poisoned[POISONED];
    struct record unmapped[UNMAPPED];
    struct birth births[GUARDED];
    // A copy that starts near the end of a ring runs on into the slack.
    char deep[DEEP_BYTES + DEEP];
    char shallow[SHALLOW_BYTES + SHALLOW];
};
