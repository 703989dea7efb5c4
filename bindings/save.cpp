#include "bridge.h"
#include "formats/writer.h"
#include "passes/narrow_weights.h"
#include "passes/passes.h"
#include "passes/rewrite/calls.h"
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

void save_model(Handle model, const std::string& format, val write) {
  HostSink sink(std::move(write));
  Model& saved = get<Model>(model);
  // No other runtime knows these operators.
  if (format_from_name(format) == Format::kOnnx && has_calls(saved.graph)) {
    inline_calls(saved.graph);
    infer_types(saved.graph);
  }
  write_model(saved, format_from_name(format), sink);
}

}  // namespace

EMSCRIPTEN_BINDINGS(save) {
  bind<portable_model>("portableModel");
  bind<narrow_model>("narrowModel");
  bind<save_model>("saveModel");
}

}  // namespace weft::bindings
