#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ops/text/sampler.h"
#include "session/run.h"

namespace weft::generate {

struct DecoderOptions {
  size_t context_length;
  size_t head_size = 0;     // For a model whose ports leave it open.
  size_t short_length = 0;  // See decoders::kShortLengthKey. Zero for none.
};

// A text of tokens, and the KV cache of as much of it as the model has read. The cache outlives the text, so a new text
// costs only the tokens after those that it shares with the last.
class Decoder {
 public:
  // The session's graph has been through adapt_decoder.
  Decoder(const std::shared_ptr<Session>& session, const DecoderOptions& options);

  // Each of these three sets work for `advance`, and drops any that is unfinished.
  // Returns how many of the prompt's tokens need no work.
  size_t start(std::vector<int32_t> prompt);
  // With the sampler that `next_token` will get, a device chooses that token as it reads this one.
  void append(int32_t token, Sampler* sampler = nullptr);
  // Reads the whole text, for `scores`.
  void start_scoring(std::vector<int32_t> text);

  // Works for about `budget_ms`, and on one chunk of tokens at most. Returns whether the whole text has been read.
  bool advance(double budget_ms);

  // `allowed` is as for Sampler::sample.
  int32_t next_token(Sampler& sampler, std::span<const uint8_t> allowed) const;
  // The log-probability of each token but the first.
  std::span<const float> scores() const { return scores_; }
  // In each of their places, the token that the model would have chosen.
  std::span<const int32_t> likeliest() const { return likeliest_; }

 private:
  struct Cache {
    Value value;
    bool grows_in_place = true;
  };

  void set_text(std::vector<int32_t> text);
  void check_length(size_t length) const;
  void forget_after(size_t length);
  Value feed_for(const Port& port, size_t count) const;
  void start_chunk();
  void finish_chunk();
  void add_scores(const Tensor& logits, size_t first);

  size_t context_length_;
  Dim vocabulary_size_ = kUnknownDim;
  size_t short_length_;
  bool takes_text_length_ = false;
  // The feeds that describe the tokens come first, and then the cache. The second request also gives logits. The third,
  // which only a device has, also takes a sampler's operands, and gives the next token.
  std::shared_ptr<const Request> reading_, predicting_, choosing_;
  std::optional<std::array<Tensor, 3>> sampler_operands_;
  std::optional<int64_t> chosen_;
  std::vector<Cache> caches_;
  std::vector<int32_t> tokens_;
  size_t length_ = 0;  // Of the cache, and so of what has been read.
  bool is_scoring_ = false;
  std::optional<Run> run_;
  size_t chunk_ = 0;
  Tensor logits_;
  // Those of the last prompt, which spare its last token when it comes again.
  Tensor prompt_logits_;
  size_t prompt_length_ = 0;
  std::vector<float> scores_;
  std::vector<int32_t> likeliest_;
};

}  // namespace weft::generate
