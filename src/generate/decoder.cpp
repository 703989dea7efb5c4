#include "generate/decoder.h"

#include <algorithm>

#include "decoders/builder.h"
#include "generate/decoder_graph.h"
#include "kernels/reduction/softmax.h"
#include "kernels/reduction/vocabulary.h"
#include "ops/invoke.h"
#include "passes/rewrite/rewrite.h"

namespace weft::generate {
namespace {

// Tokens in a run: enough to repay unpacking each weight, and few enough to keep the activations in the cache.
constexpr size_t kChunk = 128;
// A GPU needs more to be busy.
constexpr size_t kDeviceChunk = 512;
// Scoring holds the logits of a whole chunk.
constexpr size_t kScoringChunk = 32;
constexpr size_t kCapacityStep = 256;

bool describes_tokens(std::string_view input) {
  return is_one_of(input, {"input_ids", "attention_mask", "position_ids", "cache_position", "use_cache_branch",
                           "logits_to_keep", "num_logits_to_keep", kFirstLogitInput, decoders::kTextLengthInput});
}

// One sequence of no tokens.
Value empty_cache(const Port& port, size_t head_size) {
  Shape shape = port.declared.shape;
  if (shape.rank() == 4 && !is_known(shape[2]) && is_in(port.declared.dtype, kHalfTypes | types(DType::kFloat32))) {
    shape[0] = 1;
    shape[2] = 0;
    if (!is_known(shape[3]) && head_size > 0) shape[3] = static_cast<Dim>(head_size);
    if (shape.is_static()) return Value::kv_cache(Tensor(port.declared.dtype, shape));
  }
  fail(ErrorCode::kUnsupported,
       "the input \"{}\" is {}: expected floats [batch, heads, any number of tokens, size], with the size in the model "
       "or its config.json",
       port.name, port.declared);
}

}  // namespace

Decoder::Decoder(const std::shared_ptr<Session>& session, const DecoderOptions& options)
    : context_length_(options.context_length),
      short_length_(options.short_length > 0 ? options.short_length : SIZE_MAX) {
  const std::vector<CachePorts> caches = find_caches(session->graph());
  std::vector<std::string> feeds, outputs;
  for (const Port& port : session->graph().inputs()) {
    if (describes_tokens(port.name)) {
      feeds.push_back(port.name);
    } else if (!port.fallback && !std::ranges::contains(caches, port.name, &CachePorts::past) &&
               !std::ranges::contains(kSamplerInputs, port.name)) {
      fail(ErrorCode::kUnsupported, "the model needs the input \"{}\", which a text does not give", port.name);
    }
  }
  for (const CachePorts& cache : caches) {
    feeds.push_back(cache.past);
    outputs.push_back(cache.present);
    caches_.push_back({empty_cache(session->find_feed(cache.past), options.head_size)});
  }
  reading_ = std::make_shared<Request>(session, feeds, outputs);
  outputs.emplace_back("logits");
  vocabulary_size_ = type_of(session->graph(), session->find_output("logits").value).shape.dim(-1);
  predicting_ = std::make_shared<Request>(session, feeds, outputs);
  takes_text_length_ = std::ranges::contains(feeds, decoders::kTextLengthInput);
  if (!session->has_device()) return;
  feeds.insert(feeds.end(), std::begin(kSamplerInputs), std::end(kSamplerInputs));
  outputs.back() = kNextTokenOutput;
  choosing_ = std::make_shared<Request>(session, feeds, outputs);
}

void Decoder::check_length(size_t length) const {
  if (length == 0) fail(ErrorCode::kInvalidInput, "the prompt has no tokens");
  if (length <= context_length_) return;
  fail(ErrorCode::kLimit, "the prompt has {} tokens, but the context holds {}", length, context_length_);
}

void Decoder::forget_after(size_t length) {
  run_.reset();
  sampler_operands_.reset();
  chosen_.reset();
  length_ = std::min(length_, length);
  if (length_ < prompt_length_) prompt_logits_ = {};
  for (Cache& cache : caches_) cache.value.truncate(length_);
}

void Decoder::set_text(std::vector<int32_t> text) {
  check_length(text.size());
  if (const int32_t last = std::ranges::max(text); is_known(vocabulary_size_) && last >= vocabulary_size_) {
    fail(ErrorCode::kInvalidInput, "the prompt has the token {}, but there are only {}", last, vocabulary_size_);
  }
  const bool changes_rotary = (text.size() > short_length_) != (tokens_.size() > short_length_);
  forget_after(changes_rotary ? 0 : static_cast<size_t>(std::ranges::mismatch(tokens_, text).in2 - text.begin()));
  tokens_ = std::move(text);
  logits_ = {};
}

size_t Decoder::start(std::vector<int32_t> prompt) {
  set_text(std::move(prompt));
  is_scoring_ = false;
  if (prompt_logits_ && prompt_length_ == tokens_.size()) {
    logits_ = prompt_logits_;
  } else {
    prompt_logits_ = {};
    prompt_length_ = tokens_.size();
    forget_after(tokens_.size() - 1);
  }
  return length_;
}

void Decoder::append(int32_t token, Sampler* sampler) {
  check_length(tokens_.size() + 1);
  forget_after(tokens_.size() == short_length_ ? 0 : tokens_.size());
  tokens_.push_back(token);
  if (sampler != nullptr && choosing_) sampler_operands_ = sampler->operands(tokens_);
}

int32_t Decoder::next_token(Sampler& sampler, std::span<const uint8_t> allowed) const {
  return chosen_ ? checked_token(*chosen_) : sampler.sample(logits_.span<float>(), tokens_, allowed);
}

void Decoder::start_scoring(std::vector<int32_t> text) {
  set_text(std::move(text));
  forget_after(0);
  is_scoring_ = true;
  scores_.clear();
  likeliest_.clear();
}

Value Decoder::feed_for(const Port& port, size_t count) const {
  const auto past = static_cast<int64_t>(length_);
  const auto logit_count = static_cast<int64_t>(is_scoring_ ? count : 1);
  std::vector<int64_t> values;
  if (port.name == "input_ids") {
    values.assign(tokens_.begin() + past, tokens_.begin() + past + static_cast<int64_t>(count));
  } else if (port.name == "attention_mask") {
    values.assign(length_ + count, 1);
  } else if (port.name == "position_ids" || port.name == "cache_position") {
    while (values.size() < count) values.push_back(past + std::ssize(values));
  } else if (port.name == "use_cache_branch") {
    values = {past > 0 ? 1 : 0};
  } else if (port.name == decoders::kTextLengthInput) {
    values = {std::ssize(tokens_)};
  } else {
    values = {port.name == kFirstLogitInput ? -logit_count : logit_count};
  }
  Shape shape = Shape::filled(port.declared.shape.has_rank() ? port.declared.shape.rank() : 2, 1);
  if (shape.rank() > 0) shape[shape.rank() - 1] = std::ssize(values);
  return convert_fast(Tensor::from_ints(values).view(shape), port.declared.dtype);
}

void Decoder::start_chunk() {
  chunk_ = std::min(is_scoring_                        ? kScoringChunk
                    : reading_->session().has_device() ? kDeviceChunk
                                                       : kChunk,
                    tokens_.size() - length_);
  // Such a model knows that the text is long only if this run reaches that far.
  if (!takes_text_length_ && tokens_.size() > short_length_ && length_ + chunk_ <= short_length_) {
    chunk_ = short_length_ + 1 - length_;
  }
  std::vector<Value> feeds;
  const std::span<const Port> ports = reading_->feeds();
  for (const Port& port : ports.first(ports.size() - caches_.size())) feeds.push_back(feed_for(port, chunk_));
  // Grown here, the parts of the cache are copied one by one. In a run, all would be held twice until its end.
  const size_t capacity = std::min(round_up(tokens_.size() + tokens_.size() / 8, kCapacityStep), context_length_);
  for (Cache& cache : caches_) {
    if (cache.grows_in_place && cache.value.storage().size(-2) < tokens_.size()) cache.value.reserve(capacity);
    feeds.push_back(cache.value);
  }
  const bool is_last = length_ + chunk_ == tokens_.size(), chooses = is_last && sampler_operands_;
  if (chooses) feeds.insert(feeds.end(), sampler_operands_->begin(), sampler_operands_->end());
  const std::shared_ptr<const Request>& ending = is_scoring_ || is_last ? predicting_ : reading_;
  run_.emplace(chooses ? choosing_ : ending, std::move(feeds),
               RunOptions{.destinations = std::vector(caches_.size(), Destination::kWherever)});
}

void Decoder::add_scores(const Tensor& logits, size_t first) {
  const size_t vocabulary = logits.size(-1);
  if (logits.count() != chunk_ * vocabulary) {
    fail(ErrorCode::kUnsupported, "the model gives logits only for its last token, so it cannot score a text");
  }
  Tensor row(DType::kFloat32, {logits.shape().dim(-1)});
  for (size_t i = 0; i < chunk_ && first + i + 1 < tokens_.size(); ++i) {
    const auto next = static_cast<size_t>(tokens_[first + i + 1]);
    if (next >= vocabulary) fail(ErrorCode::kInvalidInput, "the token {} is not among the {}", next, vocabulary);
    kernels::log_softmax_row(logits.data<float>() + i * vocabulary, row.data<float>(), vocabulary);
    scores_.push_back(row.data<float>()[next]);
    const float top = kernels::row_max(row.data<float>(), vocabulary);
    likeliest_.push_back(static_cast<int32_t>(kernels::find_at_least(row.span<float>(), 0, top)));
  }
}

void Decoder::finish_chunk() {
  std::vector<Value> outputs = std::move(run_->outputs());
  run_.reset();
  for (size_t i = 0; i < caches_.size(); ++i) {
    Shape expected = caches_[i].value.shape();
    expected[2] += static_cast<Dim>(chunk_);
    if (outputs[i].type() == ValueType::tensor(caches_[i].value.type().dtype, expected)) continue;
    fail(ErrorCode::kUnsupported, "the output \"{}\" is {}: expected the shape {}, with a row for each token",
         reading_->outputs()[i].name, outputs[i].type(), expected);
  }
  if (outputs.size() > caches_.size() && sampler_operands_) {
    chosen_ = outputs.back().tensor().int_at(0);
  } else if (outputs.size() > caches_.size()) {
    const Tensor logits = convert_fast(outputs.back().tensor(), DType::kFloat32);
    if (logits.rank() < 2 || logits.count() == 0) fail(ErrorCode::kUnsupported, "the logits are {}", logits.shape());
    if (is_scoring_) add_scores(logits, length_);
    logits_ = logits.view({logits.shape().dim(-1)}, logits.count() - logits.size(-1));
    // A view would keep the logits of a whole chunk.
    if (logits_.count() < logits.count()) logits_ = logits_.clone();
  }
  for (size_t i = 0; i < caches_.size(); ++i) {
    const bool is_cache = outputs[i].is_kv_cache();
    caches_[i] = {
        is_cache || outputs[i].device_data() != nullptr ? std::move(outputs[i]) : Value::kv_cache(outputs[i].tensor()),
        is_cache};
  }
  length_ += chunk_;
  if (!is_scoring_ && length_ == prompt_length_ && length_ == tokens_.size()) prompt_logits_ = logits_;
}

bool Decoder::advance(double budget_ms) {
  if (length_ == tokens_.size()) return true;
  if (!run_) start_chunk();
  if (run_->advance(budget_ms)) finish_chunk();
  return length_ == tokens_.size();
}

}  // namespace weft::generate
