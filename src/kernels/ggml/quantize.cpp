#include "kernels/ggml/quantize.h"

#include <cstring>

#include "core/parallel.h"
#include "kernels/elementwise/cast.h"
#include "kernels/simd/integer.h"

namespace weft::kernels {

void store_ggml(const RoundedMatrix& matrix, const GgmlType& type, uint8_t* rows) {
  using namespace simd;
  CastLoop* const to_half = find_cast_loop(DType::kFloat32, DType::kFloat16);
  parallel_for(matrix.rows * matrix.blocks(), kGgmlGroup, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      uint8_t* block = rows + i * type.block_bytes;
      const int8_t* quants = matrix.quants + i * kGgmlGroup;
      uint16_t scale = 0;
      to_half(matrix.scales + i, &scale, 1);
      std::memcpy(block, &scale, sizeof scale);
      if (type.coding == GgmlCoding::kSigned) {
        std::memcpy(block + type.low.offset, quants, kGgmlGroup);
        continue;
      }
      const auto middle = static_cast<uint8_t>(type.middle());
      const u8x16 first = load_as<u8x16>(quants) + middle, second = load_as<u8x16>(quants + 16) + middle;
      store(block + type.low.offset, (first & 15) | second << 4);
      if (type.high.bits == 0) continue;
      const uint32_t fifth_bits = sign_bits(as<i8x16>(first << 3)) | sign_bits(as<i8x16>(second << 3)) << 16;
      std::memcpy(block + type.high.offset, &fifth_bits, sizeof fifth_bits);
    }
  });
}

}  // namespace weft::kernels
