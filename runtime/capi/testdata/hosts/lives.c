// Takes each kind of object through its life, with one refused release of each
// and one construction that is rolled back.
#include <ortrace_rt.h>

#include "check.h"

int main(void) {
  ortrace_pool_options good = {.workers = 1}, bad = {.workers = 1, .thread = {.stack_size = 1}};
  ortrace_env env, again;
  ortrace_session session;
  EXPECT(ORTRACE_INVALID, ortrace_env_acquire(&bad, 1, &env));

  OK(ortrace_env_acquire(NULL, 0, &env));
  OK(ortrace_env_acquire(NULL, 0, &again));
  OK(ortrace_session_create(env, &good, 1, &session));
  OK(ortrace_env_release(env));
  OK(ortrace_session_release(session));
  EXPECT(ORTRACE_STALE, ortrace_session_release(session));
  OK(ortrace_env_release(again));
  EXPECT(ORTRACE_STALE, ortrace_env_release(again));
  return 0;
}
