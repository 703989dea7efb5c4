#include "bridge.h"
#include "core/parallel.h"
#include "narrowing.h"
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
      .set("bits", weight.bits)
      .set("isCalibrated", weight.is_calibrated)
      .set("elements", weight.count)
      .set("maxError", weight.max_error)
      .set("relativeError", weight.relative_error);
}

// For each sample, the feeds that `settings` names are on the stack. `progress` returns whether to go on.
val narrow_model(Handle model, const Fields& settings, val progress) {
  const ThreadLimit limit(settings.get<size_t>("threads"));
  const auto names = settings.get<Names>("feeds");
  const std::vector<Value> values = take_values(names.size() * settings.get<size_t>("samples"));
  const auto report = [&](size_t done, size_t total) {
    if (!progress(static_cast<double>(done), static_cast<double>(total)).isTrue()) fail(ErrorCode::kAborted, "stopped");
  };
  const Narrowing narrowing = narrowing_from_js(settings.get<Fields>("narrowing"));
  return list_to_js(narrow_for_samples(get<Model>(model), narrowing, names, values, report), describe_narrowed);
}

void save_to_host(Handle model, const std::string& format, val write) {
  HostSink sink(std::move(write));
  save_model(get<Model>(model), format_from_name(format), sink);
}

}  // namespace

Narrowing narrowing_from_js(const Fields& fields) {
  const auto type_in = [](const Fields& owner) { return dtype_from_name(owner.get<std::string>("type")); };
  Narrowing narrowing = {.type = type_in(fields), .is_for_onnx = fields.get<bool>("isForOnnx")};
  for (const Fields& rule : fields.get<std::vector<Fields>>("rules")) {
    narrowing.rules.push_back({rule.get<std::string>("pattern"), type_in(rule)});
  }
  return narrowing;
}

EMSCRIPTEN_BINDINGS(save) {
  bind<portable_model>("portableModel");
  bind<narrow_model>("narrowModel");
  bind<save_to_host>("saveModel");
}

}  // namespace weft::bindings
