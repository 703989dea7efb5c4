#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/random.h"

namespace weft::generate {

struct LogitBias {
  size_t token;
  float bias;
};

// Each is applied to what the one before it left, as in transformers.
struct SamplingOptions {
  std::vector<LogitBias> biases = {};
  float repetition_penalty = 1;  // For every token of the text so far.
  float temperature = 1;         // Zero takes the likeliest token.
  size_t top_k = 0;              // Zero for no limit.
  double top_p = 1;
  float min_p = 0;
  uint64_t seed = 0;
};

class Sampler {
 public:
  explicit Sampler(SamplingOptions options) : options_(std::move(options)), random_(options_.seed) {}

  // Unless `allowed` is empty, it has a bit for each token that may be chosen, lowest bits first.
  // Throws kOperatorFailed if the logits hold NaN or infinity, and kInvalidInput if no token is left to choose.
  int32_t sample(std::span<const float> logits, std::span<const int32_t> text, std::span<const uint8_t> allowed);

 private:
  struct Candidate {
    float weight;
    int32_t token;

    bool is_likelier(const Candidate& other) const {
      return weight != other.weight ? weight > other.weight : token < other.token;
    }
  };

  void adjust(std::span<const float> logits, std::span<const int32_t> text, std::span<const uint8_t> allowed);
  void collect_candidates(double total);
  Candidate least_kept(double total);

  SamplingOptions options_;
  Random random_;
  // These are kept for their memory. `weights_` first holds logits, and then probabilities over that of the likeliest.
  std::vector<float> weights_;
  std::vector<Candidate> candidates_, ranked_;
};

}  // namespace weft::generate
