#include <utility>

#include "decoders/builder.h"
#include "decoders/readers.h"
#include "formats/weights/gguf.h"

namespace weft::decoders {
namespace {

// The metadata's key for GgufHeader::tokenizer.
constexpr const char* kTokenizerKey = "gguf.tokenizer";
constexpr int64_t kMostFiles = 99999;

int64_t number_or(const Json& settings, std::string_view key, int64_t fallback) {
  const Json* value = settings.find(key);
  return value != nullptr ? value->as_int() : fallback;
}

// "-00002-of-00003.gguf", for the file with the index 1.
std::string split_suffix(int64_t index, int64_t count) {
  const auto five_digits = [](int64_t number) { return format("{}", kMostFiles + 1 + number).substr(1); };
  return format("-{}-of-{}.gguf", five_digits(index + 1), five_digits(count));
}

// As far as the first file shows them, the embedding's size and whether it also gives the logits.
Config with_vocabulary(Config config, const GgufHeader& header) {
  for (const StoredWeight& stored : header.weights) {
    if (stored.name == format("{}.weight", kGgufNames.output)) config.output_matrix = Presence::kPresent;
    if (stored.name == format("{}.weight", kGgufNames.embedding))
      config.vocabulary_size = std::min<Dim>(stored.shape.dim(0), INT32_MAX);
  }
  return config;
}

class GgufModelReader final : public ModelReader {
 public:
  GgufModelReader(ByteSource& source, const ReadOptions& options) : source_(source), header_(read_gguf(source)) {
    const Json& settings = header_.settings;
    file_count_ = std::max<int64_t>(number_or(settings, "split.count", 1), 1);
    if (file_count_ > kMostFiles) settings.at("split.count").expected("fewer files");
    if (file_count_ > 1) {
      const std::string suffix = split_suffix(0, file_count_);
      if (number_or(settings, "split.no", 0) != 0 || !options.name.ends_with(suffix)) {
        fail(ErrorCode::kInvalidModel,
             "the file is one of {} that a GGUF model was split into: load the one whose name ends in {}, with the "
             "others beside it",
             file_count_, suffix);
      }
      stem_ = options.name.substr(0, options.name.size() - suffix.size());
    }
    config_ = config_of_gguf(settings);
    weights_.emplace(kGgufNames, with_vocabulary(config_, header_), options.narrowing);
  }

  std::optional<Part> next_part() const override {
    if (files_read_ == file_count_) return std::nullopt;
    return Part{stem_ + split_suffix(files_read_, file_count_)};
  }

  void read_part(ByteSource* file) override {
    const GgufHeader header = read_gguf(*file);
    if (number_or(header.settings, "split.no", 0) != files_read_ ||
        number_or(header.settings, "split.count", 1) != file_count_) {
      fail(ErrorCode::kInvalidModel, "its header says that it is not file {} of {}", files_read_ + 1, file_count_);
    }
    read_weights(header, *file, stem_ + split_suffix(files_read_, file_count_));
    ++files_read_;
  }

  Model finish() override {
    read_weights(header_, source_, {});
    const auto count = static_cast<int64_t>(weights_->size());
    if (const int64_t claimed = number_or(header_.settings, "split.tensors.count", count); claimed != count) {
      fail(ErrorCode::kInvalidModel, "the files hold {} tensors, but the first says that there are {}", count, claimed);
    }
    apply_rotary_factors();
    Model model = build_decoder(config_, *weights_);
    describe(model.metadata);
    return model;
  }

 private:
  void read_weights(const GgufHeader& header, ByteSource& file, const std::string& location) {
    for (const StoredWeight& stored : header.weights) weights_->read(stored.name, stored, file, location);
  }

  void apply_rotary_factors() {
    Rotary& rotary = config_.rotary;
    const auto scale = [&](std::vector<double>& frequencies, const char* name) {
      const Tensor factors = weights_->use_vector(name, std::ssize(frequencies));
      scale_each(frequencies, std::vector<double>(factors.span<float>().begin(), factors.span<float>().end()));
    };
    if (weights_->has("rope_freqs.weight")) return scale(rotary.frequencies, "rope_freqs.weight");
    if (!weights_->has("rope_factors_long.weight")) return;
    rotary.long_frequencies = rotary.frequencies;
    scale(rotary.frequencies, "rope_factors_short.weight");
    scale(rotary.long_frequencies, "rope_factors_long.weight");
  }

  void describe(Metadata& metadata) {
    for (const Json& setting : header_.settings.members()) {
      if (!setting.key.starts_with("general.")) continue;
      if (setting.is_number()) metadata.properties.emplace_back(setting.key, format("{}", setting.as_real()));
      if (setting.kind == Json::Kind::kString) metadata.properties.emplace_back(setting.key, setting.text);
    }
    if (!header_.tokenizer.empty()) metadata.properties.emplace_back(kTokenizerKey, std::move(header_.tokenizer));
  }

  ByteSource& source_;
  GgufHeader header_;
  std::optional<Weights> weights_;
  Config config_;
  std::string stem_;
  int64_t file_count_ = 1;
  int64_t files_read_ = 1;
};

}  // namespace

std::unique_ptr<ModelReader> open_gguf(ByteSource& source, const ReadOptions& options) {
  return std::make_unique<GgufModelReader>(source, options);
}

}  // namespace weft::decoders
