#include "bridge.h"
#include "passes/narrow_weights.h"
#include "session/saving.h"
#include "session/session.h"

// Writing models.
namespace weft::bindings {
namespace {

// Calls `write(address, length)`, which returns whether it could.
class HostSink final : public ByteSink {
 public:
  explicit HostSink(val write) : write_(std::move(write)) {}

  void write(std::span<const std::byte> bytes) override {
    if (!write_(address_of(bytes.data()), static_cast<double>(bytes.size())).isTrue()) {
      fail(ErrorCode::kIo, "cannot write the model");
    }
  }

 private:
  val write_;
};

// A copy that still shares the session's weights, packed as they may be.
Handle portable_model(Handle session) { return add(std::make_shared<Model>(get<Session>(session).exported())); }

val describe_narrowed(const NarrowedWeight& weight) {
  return Record()
      .set("name", weight.name)
      .set("dtype", dtype_name(weight.dtype))
      .set("elements", weight.count)
      .set("maxError", weight.max_error)
      .set("relativeError", weight.relative_error);
}

val narrow_model(Handle model, const std::string& dtype) {
  return list_to_js(narrow_weights(get<Model>(model).graph, dtype_from_name(dtype)), describe_narrowed);
}

void save_to_host(Handle model, const std::string& format, val write) {
  HostSink sink(std::move(write));
  save_model(get<Model>(model), format_from_name(format), sink);
}

}  // namespace

EMSCRIPTEN_BINDINGS(save) {
  bind<portable_model>("portableModel");
  bind<narrow_model>("narrowModel");
  bind<save_to_host>("saveModel");
}

}  // namespace weft::bindings
