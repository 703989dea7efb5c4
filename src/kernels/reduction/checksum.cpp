#include "kernels/reduction/checksum.h"

#include <algorithm>

#define XXH_INLINE_ALL
#define XXH_NO_XXH3
#define XXH_NO_STREAM
#include <xxhash.h>

namespace weft::kernels {
namespace {

constexpr size_t kBlockBytes = 1 << 16;

// Out of line, so that V8 can switch to optimised code within the first large weight.
[[gnu::noinline]] uint64_t hash_block(const std::byte* data, size_t size, uint64_t seed) {
  return XXH64(data, size, seed);
}

}  // namespace

uint64_t checksum(const std::byte* data, size_t size, uint64_t seed) {
  for (size_t done = 0; done < size; done += kBlockBytes)
    seed = hash_block(data + done, std::min(kBlockBytes, size - done), seed);
  return seed;
}

}  // namespace weft::kernels
