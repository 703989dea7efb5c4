#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// The passes over a whole vocabulary that choosing a token takes. Each runs on the calling thread.
namespace weft::kernels {

// Whether none is NaN or plus infinity.
bool are_logits(std::span<const float> x);

// Sets to minus infinity those without a bit in `allowed`, whose bytes have their lowest bits first.
void keep_allowed(std::span<float> logits, std::span<const uint8_t> allowed);

// x = exp((x - top) * factor), where `top` is the largest. Returns the sum.
double weigh_logits(std::span<float> x, float top, float factor);

// The index of the first element from `start` on that is `least` or more, or else the size.
size_t find_at_least(std::span<const float> x, size_t start, float least);

}  // namespace weft::kernels
