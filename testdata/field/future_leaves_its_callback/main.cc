#include <functional>
#include <memory>
#include <thread>

#include "case.h"

struct Context {
    void (*callback)(void *) = nullptr;
    void *user = nullptr;
    NOINLINE void cancel() {
        if (callback) callback(user);
        puts("cancelled");
    }
};

class Future {
    struct State {
        std::function<void()> then = [] { puts("done"); };
        std::unique_ptr<int> result = std::make_unique<int>();
    };
    Context &context;
    std::unique_ptr<State> state = std::make_unique<State>();

    static void finish(void *user) {
        *static_cast<State *>(user)->result = 1;
        static_cast<State *>(user)->then();
    }

public:
    explicit Future(Context &context) : context(context) {
        context.callback = finish;
        context.user = state.get();
    }
    NOINLINE ~Future() {
#ifdef FIXED
        context.callback = nullptr;
#endif
    }
};

int main() {
    Context context;
    { Future published(context); }
    std::thread(&Context::cancel, &context).join();
}
