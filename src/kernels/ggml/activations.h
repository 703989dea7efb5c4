#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/ggml/types.h"

// Rounds the rows of floats that are multiplied by weights of a ggml type.
namespace weft::kernels {

// How integers are multiplied. The two forms of bytes give the same sums.
enum class DotForm : uint8_t {
  kInt16,      // A step is two words of int16: its even values, and then its odd ones.
  kBytePairs,  // A step is a word of int8. Each half of a lane sums its own two bytes' products, as int16.
  kByteQuads,  // The same, but a lane sums all four. One instruction on ARM.
};

constexpr size_t step_words(DotForm form) { return form == DotForm::kInt16 ? 2 : 1; }

// What follows the steps of each span of a rounded row.
enum SpanTail : uint8_t {
  kStart,  // What the integer sums start from, which takes the middle of the weights' range off each weight.
  kScale,  // These two are floats: the scale of the integers, and their sum times that.
  kSum,
  kTailWords,
};

constexpr size_t span_words(const GgmlType& type, DotForm form) {
  return type.span_size() / 4 * step_words(form) + kTailWords;
}

// Each span is rounded relative to its largest value. One that is not all finite gets a scale of NaN.
void round_spans(const float* row, size_t depth, const GgmlType& type, DotForm form, uint32_t* words);

}  // namespace weft::kernels
