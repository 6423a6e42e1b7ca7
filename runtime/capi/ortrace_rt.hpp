// The ortrace runtime for C++11 and later. ortrace_rt.h describes the behaviour and the options.
//
// Owners can be moved, and release what they own when they are destroyed. A failure is thrown as ortrace::error.
#ifndef ORTRACE_RT_HPP
#define ORTRACE_RT_HPP

#include <atomic>
#include <exception>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

#include "ortrace_rt.h"

namespace ortrace {

class error : public std::runtime_error {
 public:
  error(ortrace_status status, const char* text) : std::runtime_error(text), status_(status) {}
  ortrace_status status() const noexcept { return status_; }

 private:
  ortrace_status status_;
};

namespace detail {

inline void check(ortrace_status status) {
  if (status != ORTRACE_OK) throw error(status, ortrace_last_error());
}

template <class Handle, ortrace_status (*Release)(Handle)>
class owner {
 public:
  owner() = default;
  owner(owner&& other) noexcept { std::swap(handle_, other.handle_); }
  owner& operator=(owner other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~owner() { Release(handle_); }
  Handle handle() const noexcept { return handle_; }

 protected:
  Handle handle_{};
};

template <class F>
using result_of = typename std::decay<decltype(std::declval<F&>()())>::type;

// A function that runs on another thread, and what came of it.
template <class R>
struct call {
  virtual ~call() = default;
  virtual void run() = 0;
  std::unique_ptr<R> result;
  std::exception_ptr thrown;
  template <class F>
  void store(F& function) { result.reset(new R(function())); }
  R take() { return std::move(*result); }
};

template <>
struct call<void> {
  virtual ~call() = default;
  virtual void run() = 0;
  std::exception_ptr thrown;
  template <class F>
  void store(F& function) { function(); }
  void take() {}
};

template <class R, class F>
struct call_of : call<R> {
  explicit call_of(F f) : function(std::move(f)) {}
  void run() override {
    try {
      this->store(function);
    } catch (...) {
      this->thrown = std::current_exception();
    }
  }
  F function;
};

// Owns a call until somebody has waited for it.
template <class R, class Handle, ortrace_status (*Wait)(Handle)>
class pending {
 public:
  pending() = default;
  pending(pending&&) = default;
  pending& operator=(pending other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(call_, other.call_);
    return *this;
  }
  // A call that is waiting for this thread is left its memory.
  ~pending() {
    if (call_ && Wait(handle_) == ORTRACE_DEADLOCK) static_cast<void>(call_.release());
  }
  Handle handle() const noexcept { return handle_; }

 protected:
  R finish() {
    if (!call_) throw error(ORTRACE_STALE, "there is nothing to wait for");
    ortrace_status status = Wait(handle_);
    std::unique_ptr<call<R>> ended(status == ORTRACE_DEADLOCK ? nullptr : call_.release());
    check(status);
    if (ended->thrown) std::rethrow_exception(ended->thrown);
    return ended->take();
  }
  Handle handle_{};
  std::unique_ptr<call<R>> call_;
};

inline ortrace_status wait(ortrace_task task) { return ortrace_task_wait(task, nullptr); }

}  // namespace detail

// The destructor joins the thread, and drops its exception.
class thread : public detail::pending<void, ortrace_thread, ortrace_thread_join> {
 public:
  thread() = default;
  template <class F, class = detail::result_of<F>>
  explicit thread(F function, const ortrace_thread_options& options = {}) {
    call_.reset(new detail::call_of<void, F>(std::move(function)));
    auto run = [](void* call) { static_cast<detail::call<void>*>(call)->run(); };
    detail::check(ortrace_thread_start(&options, run, call_.get(), &handle_));
  }
  // Rethrows what the function threw.
  void join() { finish(); }
};

// The destructor waits for the task, and drops its result or exception.
template <class R>
class task : public detail::pending<R, ortrace_task, detail::wait> {
 public:
  task() = default;
  template <class F>
  task(ortrace_pool pool, F function) {
    this->call_.reset(new detail::call_of<R, F>(std::move(function)));
    auto run = [](void* call) { return static_cast<detail::call<R>*>(call)->run(), 0; };
    detail::check(ortrace_pool_submit(pool, run, this->call_.get(), &this->handle_));
  }
  // Waits, and returns what the task returned or rethrows what it threw. Call it once.
  R get() { return this->finish(); }
  void cancel() { detail::check(ortrace_task_cancel(this->handle_)); }
};

// A pool that something else owns.
class pool_ref {
 public:
  explicit pool_ref(ortrace_pool pool = {}) noexcept : pool_(pool) {}
  ortrace_pool handle() const noexcept { return pool_; }

  template <class F>
  __attribute__((warn_unused_result)) task<detail::result_of<F>> submit(F function) const {
    return {pool_, std::move(function)};
  }

  // Calls body(lo, hi). The first exception stops the loop and is rethrown.
  template <class Body>
  void parallel_for(size_t n, Body&& body, size_t grain = 0) const {
    struct loop {
      Body& body;
      std::atomic<bool> failed;
      std::exception_ptr thrown;
    } shared{body, {false}, nullptr};
    auto chunk = [](void* arg, size_t lo, size_t hi) -> int {
      loop& l = *static_cast<loop*>(arg);
      try {
        l.body(lo, hi);
        return 0;
      } catch (...) {
        if (!l.failed.exchange(true)) l.thrown = std::current_exception();
        return 1;
      }
    };
    ortrace_status status = ortrace_pool_parallel_for(pool_, n, grain, chunk, &shared);
    if (shared.thrown) std::rethrow_exception(shared.thrown);
    detail::check(status);
  }

 protected:
  ortrace_pool pool_;
};

class pool : public pool_ref {
 public:
  explicit pool(const ortrace_pool_options& options = {}) { detail::check(ortrace_pool_create(&options, &pool_)); }
  pool(pool&& other) noexcept { std::swap(pool_, other.pool_); }
  pool& operator=(pool other) noexcept {
    std::swap(pool_, other.pool_);
    return *this;
  }
  ~pool() { ortrace_pool_close(pool_); }
};

// One reference to the process's Env.
class env : public detail::owner<ortrace_env, ortrace_env_release> {
 public:
  explicit env(const std::vector<ortrace_pool_options>& pools = {}) {
    detail::check(ortrace_env_acquire(pools.data(), pools.size(), &handle_));
  }
  pool_ref pool(const char* name) const {
    ortrace_pool found;
    detail::check(ortrace_env_pool(handle_, name, &found));
    return pool_ref(found);
  }
};

class session : public detail::owner<ortrace_session, ortrace_session_release> {
 public:
  explicit session(const env& in, const std::vector<ortrace_pool_options>& pools = {}) {
    detail::check(ortrace_session_create(in.handle(), pools.data(), pools.size(), &handle_));
  }
  pool_ref pool(const char* name) const {
    ortrace_pool found;
    detail::check(ortrace_session_pool(handle_, name, &found));
    return pool_ref(found);
  }
};

// One T for each thread, deleted when the thread exits or the key closes.
template <class T>
class key {
 public:
  // The destructor closes this key.
  key() : key_(create({})), closer_(key_) {}
  // The Env closes this one, after it has joined its workers.
  explicit key(const env& owner) : key_(create(owner.handle())), closer_(ortrace_key{}) {}
  ortrace_key handle() const noexcept { return key_; }

  // Returns the calling thread's value, or nullptr.
  T* get() const {
    void* value;
    detail::check(ortrace_key_get(key_, &value));
    return static_cast<T*>(value);
  }

  // Returns the calling thread's value, which is made from args if there is none.
  template <class... Args>
  T& local(Args&&... args) const {
    if (T* value = get()) return *value;
    std::unique_ptr<T> made(new T(std::forward<Args>(args)...));
    detail::check(ortrace_key_set(key_, made.get()));
    return *made.release();
  }

 private:
  struct closer : detail::owner<ortrace_key, ortrace_key_close> {
    explicit closer(ortrace_key key) { handle_ = key; }
  };
  static ortrace_key create(ortrace_env owner) {
    ortrace_key made;
    detail::check(ortrace_key_create(owner, [](void* value) { delete static_cast<T*>(value); }, &made));
    return made;
  }
  ortrace_key key_;
  closer closer_;
};

}  // namespace ortrace

#endif
