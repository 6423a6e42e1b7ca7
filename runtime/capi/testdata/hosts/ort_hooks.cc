// ONNX Runtime multiplies matrices on threads made by the runtime's hooks, first
// on its global pools and then on a session's own.
#include <onnxruntime_cxx_api.h>
#include <ortrace_rt.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "check.h"

constexpr int kSide = 256;

static std::string varint(size_t value) {
  return value < 128 ? std::string(1, char(value)) : char(value | 128) + varint(value >> 7);
}
static std::string field(int tag, size_t value) { return varint(tag * 8) + varint(value); }
static std::string field(int tag, const std::string& value) {
  return varint(tag * 8 + 2) + varint(value.size()) + value;
}

// An ONNX ModelProto for y = MatMul(x, x) on square float matrices.
static std::string model() {
  std::string side = field(1, field(1, kSide));
  std::string type = field(2, field(1, field(1, 1) + field(2, side + side)));
  std::string node = field(1, "x") + field(1, "x") + field(2, "y") + field(4, "MatMul");
  std::string graph =
      field(1, node) + field(2, "g") + field(11, field(1, "x") + type) + field(12, field(1, "y") + type);
  return field(1, 8) + field(7, graph) + field(8, field(2, 13));
}

static int threads_named(const std::string& wanted) {
  int count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    count += name == wanted;
  }
  return count;
}

// The kernel lists a thread for a moment after it has been joined.
static void await_none_named(const std::string& name) {
  for (int tries = 0; threads_named(name) > 0; tries++) {
    CHECK(tries < 30000);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

static void run(Ort::Env& env, const Ort::SessionOptions& options, const char* thread_name) {
  std::string bytes = model();
  Ort::Session session(env, bytes.data(), bytes.size(), options);
  CHECK(threads_named(thread_name) >= 2);

  std::vector<float> twos(kSide * kSide, 2);
  const int64_t shape[] = {kSide, kSide};
  auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  auto x = Ort::Value::CreateTensor<float>(memory, twos.data(), twos.size(), shape, 2);
  const char *input = "x", *output = "y";
  auto y = session.Run(Ort::RunOptions{nullptr}, &input, &x, 1, &output, 1);
  for (int i = 0; i < kSide * kSide; i++) CHECK(y[0].GetTensorData<float>()[i] == 4 * kSide);
}

int main() {
  ortrace_thread_options global_threads{}, session_threads{};
  global_threads.name = "ort-global";
  session_threads.name = "ort-session";
  {
    Ort::ThreadingOptions threading;
    threading.SetGlobalIntraOpNumThreads(3).SetGlobalInterOpNumThreads(1).SetGlobalSpinControl(0);
    threading.SetGlobalCustomCreateThreadFn(ortrace_ort_create_thread)
        .SetGlobalCustomJoinThreadFn(ortrace_ort_join_thread)
        .SetGlobalCustomThreadCreationOptions(&global_threads);
    Ort::Env env(threading, ORT_LOGGING_LEVEL_ERROR, "hooks");

    Ort::SessionOptions shared;
    shared.DisablePerSessionThreads();
    run(env, shared, "ort-global");

    Ort::SessionOptions own;
    own.SetIntraOpNumThreads(3).AddConfigEntry("session.intra_op.allow_spinning", "0");
    own.SetCustomCreateThreadFn(ortrace_ort_create_thread)
        .SetCustomJoinThreadFn(ortrace_ort_join_thread)
        .SetCustomThreadCreationOptions(&session_threads);
    run(env, own, "ort-session");
    await_none_named("ort-session");
  }
  await_none_named("ort-global");
  CHECK(*ortrace_last_error() == '\0');
}
