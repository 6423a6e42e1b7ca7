//go:build linux && cgo

// The USDT markers, which docs/runtime.md specifies.

#include "core.h"

#if defined(__x86_64__) || defined(__aarch64__)

// A SystemTap note of type 3 holds the site's address, the address of the
// .stapsdt.base section (from which a reader learns how far the file was
// moved), a semaphore's address (none here), and three strings: provider, name
// and argument locations. The note is not loaded, and strip keeps it.
#define SITE(name)                                                      \
  __asm__ volatile(                                                     \
      ".Lsite%=: nop\n"                                                 \
      ".pushsection .note.stapsdt, \"\", %%note\n"                      \
      ".balign 4\n"                                                     \
      ".4byte 8, .Lend%= - .Lbody%=, 3\n"                               \
      ".asciz \"stapsdt\"\n"                                            \
      ".Lbody%=: .8byte .Lsite%=, _.stapsdt.base, 0\n"                  \
      ".asciz \"ortrace\", \"" #name "\", \"8@%0 8@%1 8@%2\"\n"         \
      ".Lend%=: .balign 4\n"                                            \
      ".popsection\n" ::"r"(id), "r"(owner), "r"(caller))

// Every object file with markers offers this byte, and the linker keeps one.
__asm__(
    ".pushsection .stapsdt.base, \"aG\", %progbits, .stapsdt.base, comdat\n"
    ".weak _.stapsdt.base\n"
    ".hidden _.stapsdt.base\n"
    "_.stapsdt.base: .byte 0\n"
    ".size _.stapsdt.base, 1\n"
    ".popsection\n");

#else
#define SITE(name) ((void)id, (void)owner, (void)caller)
#endif

// An inlined copy would give a marker a second site.
__attribute__((noinline)) void otr_mark(enum otr_marker marker, uint64_t id, uint64_t owner, uint64_t caller) {
  switch (marker) {
    case OTR_ENV_CREATE: SITE(env_create); break;
    case OTR_ENV_RELEASE: SITE(env_release); break;
    case OTR_ENV_DESTROY: SITE(env_destroy); break;
    case OTR_SESSION_CREATE: SITE(session_create); break;
    case OTR_SESSION_RELEASE: SITE(session_release); break;
    case OTR_SESSION_DESTROY: SITE(session_destroy); break;
    case OTR_POOL_CREATE: SITE(pool_create); break;
    case OTR_POOL_RELEASE: SITE(pool_release); break;
    case OTR_POOL_DESTROY: SITE(pool_destroy); break;
    case OTR_POOL_WORKER: SITE(pool_worker); break;
    case OTR_THREAD_ATTACH: SITE(thread_attach); break;
    case OTR_THREAD_DETACH: SITE(thread_detach); break;
  }
}
