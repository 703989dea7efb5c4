#include "formats/writer.h"

#include "core/error.h"
#include "formats/codecs.h"

namespace weft {

Format format_from_name(std::string_view name) {
  if (name == "weft") return Format::kWeft;
  if (name == "onnx") return Format::kOnnx;
  if (name == "json") return Format::kJson;
  if (name == "dot") return Format::kDot;
  fail(ErrorCode::kInvalidInput, "unknown format \"{}\": expected weft, onnx, json or dot", name);
}

void write_model(const Model& model, Format format, ByteSink& sink) {
  if (format == Format::kDot) return write_dot(model.graph, sink);
  if (format == Format::kOnnx) return write_onnx(model, sink);
  (format == Format::kWeft ? write_weft : write_json)(describe_model(model.graph, model.metadata), sink);
}

}  // namespace weft
