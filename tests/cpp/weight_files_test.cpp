// Headers that lie in a file of real size, where a fuzzer's small files would be refused as truncated.
#include <gtest/gtest.h>

#include "../fuzz/decoder_files.h"
#include "../fuzz/tiny_decoder.h"
#include "decoders/readers.h"
#include "formats/weights/gguf.h"
#include "formats/weights/safetensors.h"

namespace weft::testing {
namespace {

// Starts with the given bytes, and has zeros after them. Reading much of it throws kIo.
class LargeFile final : public ByteSource {
 public:
  explicit LargeFile(std::string start, uint64_t size = uint64_t{1} << 32) : start_(std::move(start)), size_(size) {}

  uint64_t size() const override { return size_; }
  void read(uint64_t offset, std::span<std::byte> target) override {
    if (offset + target.size() > 100'000) fail(ErrorCode::kIo, "the lie was believed");
    for (std::byte& byte : target) byte = static_cast<std::byte>(offset < start_.size() ? start_[offset++] : 0);
  }

 private:
  std::string start_;
  uint64_t size_;
};

std::optional<ErrorCode> gguf_failure(uint64_t tensors, uint64_t keys, const std::string& rest) {
  LargeFile file("GGUF" + bytes_of(uint32_t{3}) + bytes_of(tensors) + bytes_of(keys) + rest);
  return failure_of([&] { read_gguf(file); });
}

TEST(WeightFiles, RefuseALongNameAtOnce) {
  const std::string length = bytes_of(uint64_t{30'000'000});
  EXPECT_EQ(gguf_failure(0, 1, length), ErrorCode::kInvalidModel);
  EXPECT_EQ(gguf_failure(1, 0, length), ErrorCode::kInvalidModel);
}

TEST(WeightFiles, RefuseALongListAtOnce) {
  constexpr uint32_t kArray = 9, kInt32 = 5;
  for (const char* key : {"tokenizer.ggml.token_type", "general.tags"}) {
    const std::string list = with_length(key) + bytes_of(kArray) + bytes_of(kInt32);
    EXPECT_EQ(gguf_failure(0, 1, list + bytes_of(uint64_t{1000})), std::nullopt) << key;
    EXPECT_EQ(gguf_failure(0, 1, list + bytes_of(uint64_t{10'000'000})), ErrorCode::kInvalidModel) << key;
  }
}

TEST(WeightFiles, RefuseJsonWhoseTreeWouldBeHuge) {
  LargeFile weights(bytes_of(uint64_t{10'000'000}));
  EXPECT_EQ(failure_of([&] { read_safetensors(weights); }), ErrorCode::kInvalidModel);
  LargeFile config("{", 2'000'000);
  EXPECT_EQ(failure_of([&] { decoders::open_checkpoint(config, {}); }), ErrorCode::kLimit);
}

// Why a Llama with no weights, these further settings and this index is refused.
std::string checkpoint_error(std::string_view settings, const std::string& index = "") {
  const std::string config =
      R"({"model_type":"llama","hidden_size":256,"intermediate_size":8,"num_hidden_layers":1)" + std::string(settings);
  try {
    read_checkpoint_files(config + '}' + '\0' + index + '\0' + with_length("{}"));
  } catch (const Error& error) {
    return weft::format("{}: {}", error_code_name(error.code), error.message);
  }
  return {};
}

TEST(WeightFiles, RefuseRotarySettingsThatGiveNoAngles) {
  EXPECT_TRUE(checkpoint_error("").contains("is missing"));
  for (const char* settings : {R"(,"rope_theta":1e-30,"rope_scaling":{"type":"linear","factor":1e-30})",
                               R"(,"rope_theta":1,"rope_scaling":{"type":"yarn","factor":2})"}) {
    EXPECT_EQ(checkpoint_error(settings), "invalid-model: the rotary settings give angles that are not finite");
  }
}

TEST(WeightFiles, RefuseAShardThatIsNoFileOfTheFolder) {
  for (const char* shard : {"", "../a", "a/b", R"(a\\b)", "c:a", R"(a\u0000b)"}) {
    const std::string error = checkpoint_error("", R"({"weight_map":{"x":")" + std::string(shard) + R"("}})");
    EXPECT_TRUE(error.starts_with("invalid-model") && error.contains("the same folder")) << error;
  }
}

}  // namespace
}  // namespace weft::testing
