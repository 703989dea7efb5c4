// TfIdfVectorizer: counts the n-grams of each row that are in a pool.
#include <algorithm>

#include "core/parallel.h"
#include "kernels/reduction/rank.h"
#include "ops/context.h"
#include "ops/invoke.h"
#include "ops/text/vocabulary.h"

namespace weft {
namespace {

enum class Weighting : uint8_t { kTf, kIdf, kTfIdf };

Weighting weighting(const OpContext& ctx) { return static_cast<Weighting>(ctx.attr_choice("mode", "TF IDF TFIDF")); }

bool has_string_pool(const OpContext& ctx) { return !ctx.attr_strings("pool_strings").empty(); }

// The pool, with its strings as numbers and the n-grams of each length sorted for binary search.
class NgramPool final : public Packed {
 public:
  explicit NgramPool(const OpContext& ctx) : attributes_(ctx.attributes()), words_(ctx.attr_strings("pool_strings")) {
    const std::span<const std::string> strings = ctx.attr_strings("pool_strings");
    tokens_ = strings.empty() ? Tensor::from_ints(ctx.attr_ints("pool_int64s"))
                              : tokenize(Tensor::from_strings({static_cast<Dim>(strings.size())}, strings));
    const std::span<const int64_t> starts = ctx.attr_ints("ngram_counts");
    const auto total = static_cast<int64_t>(tokens_.count());
    order_ = Tensor(DType::kUint32, {total});
    groups_ = std::vector<Group>(starts.size());
    size_t grams = 0;
    for (size_t n = 1; n <= starts.size(); ++n) {
      const int64_t start = starts[n - 1];
      const int64_t end = n < starts.size() ? starts[n] : total;
      if (start < 0 || start > end || end > total || (end - start) % static_cast<int64_t>(n) != 0) {
        reject("ngram_counts {} do not divide a pool of {} into whole n-grams", starts, total);
      }
      const Group group = {tokens_.data<uint64_t>() + start, grams, static_cast<size_t>(end - start) / n};
      kernels::sort_rows(group.tokens, group.count, n, order_.data<uint32_t>() + grams);
      groups_[n - 1] = group;
      grams += group.count;
    }
    const size_t indexes = ctx.attr_ints("ngram_indexes").size();
    if (grams > indexes) reject("the pool has {} n-grams, but there are {} ngram_indexes", grams, indexes);
  }

  Tensor tokenize(const Tensor& x) const {
    if (x.dtype() != DType::kString) return convert_fast(x, DType::kInt64);
    Tensor tokens(DType::kUint64, x.shape());
    for (size_t i = 0; i < x.count(); ++i) tokens.data<uint64_t>()[i] = words_.find(x.string_at(i));
    return tokens;
  }

  size_t longest() const { return groups_.size(); }

  // The place in the pool of the n tokens that are `stride` apart, or kAbsent.
  size_t find(const uint64_t* tokens, size_t n, size_t stride) const {
    const Group& group = groups_[n - 1];
    const uint32_t* order = order_.data<uint32_t>() + group.first;
    for (size_t low = 0, high = group.count; low < high;) {
      const size_t middle = low + (high - low) / 2;
      const uint64_t* gram = group.tokens + order[middle] * n;
      size_t same = 0;
      while (same < n && gram[same] == tokens[same * stride]) ++same;
      if (same == n) return group.first + order[middle];
      if (gram[same] < tokens[same * stride]) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return Vocabulary::kAbsent;
  }

 private:
  // The n-grams of one length.
  struct Group {
    const uint64_t* tokens;
    size_t first, count;
  };

  Attributes attributes_;  // Keeps the text that `words_` borrows.
  Vocabulary words_;
  Tensor tokens_;
  Tensor order_;
  std::vector<Group> groups_;
};

void infer_tfidf(InferContext& ctx) {
  if (has_string_pool(ctx) == !ctx.attr_ints("pool_int64s").empty()) {
    reject("expected exactly one of pool_strings and pool_int64s");
  }
  ctx.require_type(0, has_string_pool(ctx) ? types(DType::kString) : kIndexTypes);
  ctx.require_rank(0, 0, 2);
  const int64_t shortest = ctx.attr_int("min_gram_length");
  const int64_t longest = ctx.attr_int("max_gram_length");
  const int64_t skips = ctx.attr_int("max_skip_count");
  if (shortest < 1 || longest < shortest || skips < 0) {
    reject("cannot make n-grams of {} to {} tokens with {} skips", shortest, longest, skips);
  }
  Dim features = 0;
  for (const int64_t index : ctx.attr_ints("ngram_indexes")) {
    if (index < 0 || index >= kMaxTensorBytes) reject("ngram_indexes has {}, which is out of range", index);
    features = std::max(features, index + 1);
  }
  const size_t weights = ctx.attr_floats("weights").size();
  if (weighting(ctx) != Weighting::kTf && weights > 0 && weights != ctx.attr_ints("ngram_indexes").size()) {
    reject("there are {} weights for {} ngram_indexes", weights, ctx.attr_ints("ngram_indexes").size());
  }
  Shape shape = ctx.shape(0).slice(0, ctx.shape(0).rank() == 2 ? 1 : 0);
  if (shape.has_rank()) shape.push_back(features);
  ctx.set_output(0, DType::kFloat32, shape);
}

void pack_tfidf(PackContext& ctx) { ctx.set_packed(std::make_unique<NgramPool>(ctx)); }

void score_ngrams(const OpContext& ctx, const NgramPool& pool, const uint64_t* tokens, size_t length, float* scores) {
  const auto bounded = [&](const char* name) {
    return static_cast<size_t>(std::min(ctx.attr_int(name), static_cast<int64_t>(length) + 1));
  };
  const std::span<const int64_t> features = ctx.attr_ints("ngram_indexes");
  const Weighting mode = weighting(ctx);
  const std::span<const float> weights = mode == Weighting::kTf ? std::span<const float>() : ctx.attr_floats("weights");
  const size_t longest = std::min(bounded("max_gram_length"), pool.longest());
  for (size_t n = bounded("min_gram_length"); n <= longest; ++n) {
    // A single token is the same at every skip, and counts once.
    const size_t widest = n == 1 ? 1 : bounded("max_skip_count") + 1;
    for (size_t stride = 1; stride <= widest && (n - 1) * stride < length; ++stride) {
      check_abort();
      for (size_t i = 0; i + (n - 1) * stride < length; ++i) {
        const size_t gram = pool.find(tokens + i, n, stride);
        if (gram == Vocabulary::kAbsent) continue;
        float& score = scores[features[gram]];
        score = (mode == Weighting::kIdf ? 0 : score) + (weights.empty() ? 1 : weights[gram]);
      }
    }
  }
}

void run_tfidf(RunContext& ctx) {
  const auto* packed = ctx.packed<NgramPool>();
  const std::unique_ptr<NgramPool> made = packed == nullptr ? std::make_unique<NgramPool>(ctx) : nullptr;
  const NgramPool& pool = packed != nullptr ? *packed : *made;
  const Tensor tokens = pool.tokenize(ctx.input(0));
  Tensor y = Tensor::zeros(DType::kFloat32, ctx.output_type(0).shape);
  const size_t features = y.size(-1);
  const size_t rows = y.count() / features;
  const size_t length = tokens.count() / rows;
  for (size_t row = 0; row < rows; ++row) {
    score_ngrams(ctx, pool, tokens.data<uint64_t>() + row * length, length, y.data<float>() + row * features);
  }
  ctx.set_output(0, std::move(y));
}

constexpr OpDef kOps[] = {
    {.name = "TfIdfVectorizer",
     .infer = infer_tfidf,
     .run = run_tfidf,
     .attributes = "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s "
                   "pool_strings weights",
     .work = Work::kDense,
     .pack = pack_tfidf},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
