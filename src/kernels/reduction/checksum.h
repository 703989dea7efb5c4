#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::kernels {

// XXH64 of each 64 KiB block in turn, seeded with the result for the block before, and at first with `seed`.
uint64_t checksum(const std::byte* data, size_t size, uint64_t seed);

}  // namespace weft::kernels
