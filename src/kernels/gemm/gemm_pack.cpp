#include <algorithm>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/gemm_tiles.h"
#include "kernels/simd/simd.h"

// Packed B is a row of panels. Each holds its columns for every k in turn, so a tile reads it front to back.
namespace weft::kernels {
namespace {

using namespace simd;

// Rows of a row-major B that are packed together, so that each of its cache lines is fetched once.
constexpr size_t kPackDepth = 16;

size_t panel_width(size_t panel, size_t n) {
  return round_up<size_t>(panel_start(panel + 1, n) - panel_start(panel, n), 4);
}

// Four columns, of which `valid` exist, for `depth` values of k.
[[gnu::noinline]] void pack_vector(const float* b, size_t k_stride, size_t n_stride, size_t depth, size_t valid,
                                   float* packed, size_t width) {
  size_t i = 0;
  if (valid >= 4 && n_stride == 1) {
    for (; i < depth; ++i) store(packed + i * width, load(b + i * k_stride));
  } else if (valid >= 4 && k_stride == 1) {
    for (; i + 4 <= depth; i += 4) {
      f32x4 r0 = load(b + i);
      f32x4 r1 = load(b + i + n_stride);
      f32x4 r2 = load(b + i + 2 * n_stride);
      f32x4 r3 = load(b + i + 3 * n_stride);
      transpose4(r0, r1, r2, r3);
      store(packed + i * width, r0);
      store(packed + (i + 1) * width, r1);
      store(packed + (i + 2) * width, r2);
      store(packed + (i + 3) * width, r3);
    }
  }
  for (; i < depth; ++i) {
    for (size_t j = 0; j < 4; ++j) packed[i * width + j] = j < valid ? b[i * k_stride + j * n_stride] : 0;
  }
}

}  // namespace

size_t packed_b_size(size_t k, size_t n) {
  return to_size(checked_mul(static_cast<int64_t>(k), round_up<int64_t>(static_cast<int64_t>(n), 4)));
}

void pack_b(const float* b, size_t k_stride, size_t n_stride, size_t k, size_t n, float* packed) {
  const size_t step = k_stride == 1 ? k : kPackDepth;
  parallel_for(ceil_div(n, panel_form.width), k * panel_form.width, [&](size_t begin, size_t end) {
    for (size_t i = 0; i < k; i += step) {
      for (size_t panel = begin; panel < end; ++panel) {
        const size_t column = panel_start(panel, n);
        const size_t width = panel_width(panel, n);
        for (size_t j = 0; j < width; j += 4) {
          pack_vector(b + i * k_stride + (column + j) * n_stride, k_stride, n_stride, std::min(step, k - i),
                      n - column - j, packed + column * k + i * width + j, width);
        }
      }
    }
  });
}

void unpack_b(const float* packed, size_t k, size_t n, float* b, size_t k_stride, size_t n_stride) {
  for (size_t panel = 0; panel < ceil_div(n, panel_form.width); ++panel) {
    const size_t column = panel_start(panel, n);
    const size_t width = panel_width(panel, n);
    for (size_t i = 0; i < k; ++i) {
      for (size_t j = 0; j < width && column + j < n; ++j) {
        b[i * k_stride + (column + j) * n_stride] = packed[column * k + i * width + j];
      }
    }
  }
}

}  // namespace weft::kernels
