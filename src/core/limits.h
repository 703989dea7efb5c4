#pragma once

#include <cstddef>
#include <cstdint>

namespace weft {

inline constexpr size_t kMaxRank = 12;

// Keeps every element count and byte offset of a tensor within a 32-bit size_t.
inline constexpr int64_t kMaxTensorBytes = int64_t{3} << 30;

// Subgraphs and function calls inside each other. Loading recurses once per level.
inline constexpr size_t kMaxNesting = 64;

inline constexpr size_t kMaxNodes = 2'000'000;

inline constexpr size_t kMaxThreads = 32;

}  // namespace weft
