// MurmurHash3 in its 32-bit form, with which scikit-learn's FeatureHasher picks a column for each feature.
#include <algorithm>
#include <bit>
#include <cstring>

#include "ops/context.h"

namespace weft {
namespace {

uint32_t murmur_hash(std::string_view bytes, uint32_t seed) {
  uint32_t hash = seed;
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint32_t)) {
    const size_t length = std::min(sizeof(uint32_t), bytes.size() - at);
    uint32_t word = 0;
    std::memcpy(&word, bytes.data() + at, length);
    hash ^= std::rotl(word * 0xcc9e2d51U, 15) * 0x1b873593U;
    if (length == sizeof(uint32_t)) hash = std::rotl(hash, 13) * 5 + 0xe6546b64U;
  }
  hash ^= static_cast<uint32_t>(bytes.size());
  hash = (hash ^ hash >> 16) * 0x85ebca6bU;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
  return hash ^ hash >> 16;
}

void infer_murmur_hash(InferContext& ctx) {
  using enum DType;
  ctx.require_type(0, types(kInt32, kUint32, kInt64, kUint64, kFloat32, kFloat64, kString));
  ctx.set_output(0, ctx.attr_int("positive") == 1 ? kUint32 : kInt32, ctx.shape(0));
}

void run_murmur_hash(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  const auto seed = static_cast<uint32_t>(ctx.attr_int("seed"));
  const size_t width = width_of(x.dtype());
  auto* hashes = ctx.output(0).data<uint32_t>();
  for (size_t i = 0; i < x.count(); ++i) {
    const bool is_text = x.dtype() == DType::kString;
    hashes[i] = murmur_hash(is_text ? x.string_at(i) : std::string_view(x.data<char>() + i * width, width), seed);
  }
}

constexpr OpDef kOps[] = {
    {.name = "com.microsoft.MurmurHash3",
     .infer = infer_murmur_hash,
     .run = run_murmur_hash,
     .attributes = "positive=1 seed=0"},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
