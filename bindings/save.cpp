#include <emscripten/val.h>

#include "bridge.h"
#include "formats/writer.h"
#include "json_text.h"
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
  explicit HostSink(emscripten::val write) : write_(std::move(write)) {}

  void write(std::span<const std::byte> bytes) override {
    const auto address = static_cast<double>(reinterpret_cast<uintptr_t>(bytes.data()));
    if (!write_(address, static_cast<double>(bytes.size())).isTrue()) fail(ErrorCode::kIo, "cannot write the model");
  }

 private:
  emscripten::val write_;
};

// A copy that still shares the session's weights, packed as they may be.
int32_t portable_model(int32_t session) { return add(std::make_shared<Model>(get<Session>(session).exported())); }

// Returns a [name, dtype, count, max error, relative error] for each weight.
std::string narrow_model(int32_t model, const std::string& dtype) {
  std::string list = "[";
  for (const NarrowedWeight& weight : narrow_weights(get<Model>(model).graph, dtype_from_name(dtype))) {
    append_item(list, format(R"([{},"{}",{},{},{}])", json_name(weight.name), weight.dtype, weight.count,
                             json_real(weight.max_error), json_real(weight.relative_error)));
  }
  return list + ']';
}

void save_model(int32_t model, const std::string& format, emscripten::val write) {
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
