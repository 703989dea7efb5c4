#pragma once

#include <cstdint>
#include <span>
#include <vector>

// The frequencies of a rotary position embedding, and the ways in which models stretch them over longer texts.
namespace weft::decoders {

struct Rotary {
  std::vector<double> frequencies;  // Radians for each position, one for each pair.
  double magnitude = 1;             // Scales the cosines and sines.
  // LongRoPE: a text of more than `short_length` tokens uses these instead, from its first token on.
  std::vector<double> long_frequencies = {};
  int64_t short_length = 0;

  bool operator==(const Rotary&) const = default;
};

// For `size` rotated elements. Throws kInvalidModel unless that is even, and fits the head.
Rotary plain_rotary(double base, int64_t size, int64_t head_size);

void scale_linearly(Rotary& rotary, double factor);
// Divides each frequency by its own factor. Throws kInvalidModel unless there is a positive one for each.
void scale_each(std::vector<double>& frequencies, std::span<const double> factors);

// These two slow the pairs that turn fewer than `few_turns` times over the original length by `factor`, leave those
// that turn more than `many_turns` times, and blend those between.
struct Stretch {
  double factor;
  double original_length;
  double few_turns, many_turns;
};
void scale_as_llama3(Rotary& rotary, const Stretch& stretch);
void scale_as_yarn(Rotary& rotary, double base, const Stretch& stretch, bool rounds_range);
double yarn_magnitude(double factor, double weight = 1);

// Throws kInvalidModel unless all its numbers are finite as float32. Settings that are each valid may not be so
// together.
void require_finite(const Rotary& rotary);

}  // namespace weft::decoders
