#include "session/model_file.h"

#include "core/error.h"
#include "core/function_ref.h"
#include "formats/weights/gguf.h"
#include "ops/traits.h"
#include "passes/narrow/narrow_weights.h"
#include "passes/passes.h"

namespace weft {
namespace {

constexpr const char* kCheckpointFile = "config.json";

int64_t bytes_at_once(Deferral deferral, const decoders::ReadOptions& options) {
  constexpr int64_t kBeforeDeferring = 1 << 30;
  if (deferral == Deferral::kNone || !options.narrowing.is_idle()) return INT64_MAX;
  return deferral == Deferral::kAll ? 0 : kBeforeDeferring;
}

void blaming(const std::string& location, FunctionRef<void()> read) {
  try {
    read();
  } catch (Error& error) {
    error.message = format("{}: {}", location, error.message);
    throw;
  }
}

}  // namespace

ModelFile::ModelFile(std::shared_ptr<const HostFiles> files, uint64_t size, Deferral deferral,
                     const decoders::ReadOptions& options)
    : files_(std::move(files)), source_(files_, {}, size, bytes_at_once(deferral, options)) {
  const bool is_one_file_decoder = is_gguf(source_), is_checkpoint = options.name == kCheckpointFile;
  if ((is_one_file_decoder || is_checkpoint) && deferral == Deferral::kForDevice) source_.defer_all();
  if (is_one_file_decoder) {
    reader_ = decoders::open_gguf(source_, options);
  } else if (is_checkpoint) {
    blaming(options.name, [&] { reader_ = decoders::open_checkpoint(source_, options); });
    has_companions_ = true;
  } else {
    reader_ = open_model(source_);
    narrow_later_ = options.narrowing;
    has_companions_ = reader_->is_onnx();
  }
}

void ModelFile::read_part(std::optional<uint64_t> size) {
  const std::optional<Part> part = reader_->next_part();
  if (!part || (!size && !part->is_optional)) fail(ErrorCode::kEngineFailed, "the model does not wait for that file");
  if (!size) return reader_->read_part(nullptr);
  HostSource source(files_, part->location, *size, source_.bytes_at_once());
  blaming(part->location, [&] { reader_->read_part(&source); });
}

Model ModelFile::finish() {
  Model model = reader_->finish();
  if (!narrow_later_.is_idle()) {
    require_supported(model.graph);
    sink_constants(model.graph);
    infer_types(model.graph);
    narrow_weights(model.graph, narrow_later_, nullptr, [](size_t, size_t) {});
  }
  return model;
}

}  // namespace weft
