#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/random.h"
#include "ops/context.h"

namespace weft {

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

// The sampler as an operator, so that a device need not send its logits back. It takes them, of which it reads the last
// row, and then Sampler::operands. It gives the token as an int64, which must go through `checked_token`.
inline constexpr const char* kSampleOp = "weftnn.Sample";

// Throws for the negative numbers by which a shader says that it could not choose.
int32_t checked_token(int64_t result);

// What such a node is asked.
struct SamplingCall {
  explicit SamplingCall(const RunContext& ctx);

  SamplingOptions options;
  std::span<const int32_t> text;
  double draw;  // From [0, 1).
};

class Sampler {
 public:
  explicit Sampler(SamplingOptions options) : options_(std::move(options)), random_(options_.seed) {}

  // Unless `allowed` is empty, it has a bit for each token that may be chosen, lowest bits first.
  // Throws kOperatorFailed if the logits hold NaN or infinity, and kInvalidInput if no token is left to choose.
  int32_t sample(std::span<const float> logits, std::span<const int32_t> text, std::span<const uint8_t> allowed) {
    return choose(logits, text, allowed, random_.uniform());
  }
  // The same, with the random number given.
  int32_t choose(std::span<const float> logits, std::span<const int32_t> text, std::span<const uint8_t> allowed,
                 double draw);
  // Instead of a call of `sample`: the settings, the biases and the text, for kSampleOp.
  std::array<Tensor, 3> operands(std::span<const int32_t> text);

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

}  // namespace weft
