#include <set>

#include "decoders/builder.h"
#include "decoders/readers.h"
#include "formats/weights/safetensors.h"

namespace weft::decoders {
namespace {

constexpr const char* kWholeFile = "model.safetensors";
constexpr const char* kIndexFile = "model.safetensors.index.json";
// Parsed JSON takes many times its size, and each layer's settings are looked up among all the keys.
constexpr uint64_t kMostConfigBytes = 1 << 20;
constexpr uint64_t kMostIndexBytes = 4 << 20;

Json read_json_file(ByteSource& file, uint64_t most_bytes) {
  if (file.size() > most_bytes) fail(ErrorCode::kLimit, "it has {} bytes, too many for its kind", file.size());
  return parse_json(read_text(file, 0, file.size()));
}

// The name in a checkpoint of the decoder alone, or an empty one for a tensor that is no part of the decoder.
std::string decoder_name(std::string name) {
  for (const char* other : {"vision_tower.", "multi_modal_projector.", "rotary_emb.inv_freq"}) {
    if (name.contains(other)) return {};
  }
  constexpr std::string_view kInner = "language_model.";
  if (const size_t at = name.find(kInner); at != std::string::npos) name.erase(at, kInner.size());
  return name;
}

class CheckpointReader final : public ModelReader {
 public:
  CheckpointReader(ByteSource& source, const ReadOptions& options)
      : config_(config_of_checkpoint(read_json_file(source, kMostConfigBytes))),
        weights_(kCheckpointNames, config_, options.narrowing) {}

  std::optional<Part> next_part() const override {
    if (wanted_.empty()) return std::nullopt;
    const std::string& location = *wanted_.begin();
    return Part{location, !is_sharded_};
  }

  void read_part(ByteSource* file) override {
    const std::string location = wanted_.extract(wanted_.begin()).value();
    if (file == nullptr) {
      if (location == kWholeFile) return void(wanted_.insert(kIndexFile));
      fail(ErrorCode::kUnsupported, "the checkpoint has neither {} nor {}. Weights in PyTorch's own files are not read",
           kWholeFile, kIndexFile);
    }
    location == kIndexFile && !is_sharded_ ? read_index(*file) : read_weights(*file, location);
  }

  Model finish() override { return build_decoder(config_, weights_); }

 private:
  void read_index(ByteSource& file) {
    const Json index = read_json_file(file, kMostIndexBytes);
    for (const Json& weight : index.at("weight_map").members()) {
      const std::string& shard = weight.as_string();
      if (shard.empty() || shard[0] == '.' || shard.find_first_of("/\\:") != std::string::npos ||
          shard.contains('\0')) {
        weight.expected("the name of a file in the same folder");
      }
      wanted_.insert(shard);
    }
    is_sharded_ = true;
  }

  void read_weights(ByteSource& file, const std::string& location) {
    const std::string embedding = format("{}.weight", kCheckpointNames.embedding);
    std::optional<StoredWeight> tied;
    for (const StoredWeight& stored : read_safetensors(file)) {
      const std::string name = decoder_name(stored.name);
      if (config_.output_matrix == Presence::kAbsent && name == "lm_head.weight") {
        tied = stored;
      } else if (!name.empty()) {
        weights_.read(name, stored, file, location);
      }
    }
    // Some files hold a tied matrix twice, and some only under the name of the output.
    if (tied && !is_sharded_ && !weights_.has(embedding)) weights_.read(embedding, *tied, file, location);
  }

  Config config_;
  Weights weights_;
  std::set<std::string> wanted_ = {kWholeFile};
  bool is_sharded_ = false;
};

}  // namespace

std::unique_ptr<ModelReader> open_checkpoint(ByteSource& source, const ReadOptions& options) {
  return std::make_unique<CheckpointReader>(source, options);
}

}  // namespace weft::decoders
