#include "formats/spec.h"

#include "core/error.h"
#include "core/limits.h"

namespace weft {

std::string qualified_op(std::string_view domain, std::string_view type) {
  return domain.empty() || domain == "ai.onnx" ? std::string(type) : format("{}.{}", domain, type);
}

std::string_view domain_of(std::string_view op) {
  const size_t dot = op.rfind('.');
  return op.substr(0, dot == std::string_view::npos ? 0 : dot);
}

void require_portable(std::string_view op) {
  if (op.starts_with("weft.")) {
    fail(ErrorCode::kUnsupported, "operator {} is internal to the engine, and cannot be part of a model file", op);
  }
  // Written to a file, it would become another operator, and its opset would replace that of the default domain.
  if (op.starts_with('.') || domain_of(op) == "ai.onnx")
    fail(ErrorCode::kUnsupported, "operator {} names the default domain: expected no prefix", op);
}

void check_nesting(size_t depth) {
  if (depth > kMaxNesting) fail(ErrorCode::kLimit, "the model is nested more than {} levels deep", kMaxNesting);
}

void check_node_count(size_t count) {
  if (count > kMaxNodes) fail(ErrorCode::kLimit, "the model has more than {} nodes, functions included", kMaxNodes);
}

}  // namespace weft
