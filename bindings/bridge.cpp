#include "bridge.h"

#include <new>
#include <unordered_map>

#include "core/error.h"
#include "core/parallel.h"
#include "formats/json/graph_json.h"
#include "session/names.h"

namespace weft::bindings {
namespace {

struct Object {
  std::shared_ptr<void> pointer;
  const void* type;
};

std::unordered_map<int32_t, Object>& objects() {
  static std::unordered_map<int32_t, Object> table;
  return table;
}

// Moved into, so that recording a failure needs no memory.
Error& last_error() {
  static Error error(ErrorCode::kEngineFailed, {});
  return error;
}

val last_failure() { return describe_error(last_error()); }
double mailbox_address() { return address_of(&mailbox); }
double abort_flag_address() { return address_of(&abort_flag()); }
double live_bytes() { return static_cast<double>(memory_stats().live_bytes); }
double peak_bytes() { return static_cast<double>(memory_stats().peak_bytes); }
void reset_peak() { reset_peak_bytes(); }
int pool_size() { return static_cast<int>(threads_running()); }

void grow_pool(int threads) {
  // Emscripten does not check the allocation of a thread's stack, so this first makes sure that there is room.
  constexpr size_t kBytesPerThread = 260 << 10;
  if (threads > pool_size()) ::operator delete(::operator new((threads - pool_size()) * kBytesPerThread));
  start_threads(threads);
}

}  // namespace

Mailbox mailbox;

Handle add_object(std::shared_ptr<void> object, const void* type) {
  // Wraps after two billion objects, skipping those still alive.
  static int32_t last = 0;
  do {
    last = last % INT32_MAX + 1;
  } while (objects().contains(last));
  objects().try_emplace(last, std::move(object), type);
  return last;
}

const std::shared_ptr<void>& find_object(Handle handle, const void* type) {
  const auto found = objects().find(handle);
  if (found == objects().end() || found->second.type != type) fail(ErrorCode::kDisposed, "the object was disposed");
  return found->second.pointer;
}

void release_object(Handle handle) { objects().erase(handle); }

void record_failure() noexcept {
  mailbox.failed = 1;
  value_stack().clear();
  last_error() = error_in_flight();
  if (last_error().code == ErrorCode::kOutOfMemory) drain_pool();
}

val to_js(std::string_view name) { return text_to_js(readable_name(name)); }
val to_js(const ValueType& type) { return json_to_js(type_to_json(type)); }

EMSCRIPTEN_BINDINGS(bridge) {
  bind<last_failure>("lastFailure");
  bind<mailbox_address>("mailboxAddress");
  bind<abort_flag_address>("abortFlagAddress");
  bind<release_object>("release");
  bind<live_bytes>("liveBytes");
  bind<peak_bytes>("peakBytes");
  bind<reset_peak>("resetPeak");
  bind<grow_pool>("startThreads");
  bind<pool_size>("threadsRunning");
}

}  // namespace weft::bindings
