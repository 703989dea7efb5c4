#include <algorithm>

#include "bridge.h"
#include "generate/decoder.h"
#include "generate/decoder_graph.h"
#include "ops/text/sampler.h"

// Generating text.
namespace weft::bindings {
namespace {

using generate::Decoder;

// `cache_type` may be empty.
void adapt_decoder(Handle model, const std::string& cache_type) {
  generate::adapt_decoder(get<Model>(model).graph, dtype_from_name(cache_type));
}

Handle open_decoder(Handle session, const Fields& settings) {
  const generate::DecoderOptions options = {.context_length = settings.get<size_t>("contextLength"),
                                            .head_size = settings.get<size_t>("headSize"),
                                            .short_length = settings.get<size_t>("shortLength")};
  return add(std::make_shared<Decoder>(share<Session>(session), options));
}

double start_prompt(Handle decoder, const Ids& tokens) {
  return static_cast<double>(get<Decoder>(decoder).start(tokens));
}

// `sampler` may be zero.
void append_token(Handle decoder, int32_t token, Handle sampler) {
  get<Decoder>(decoder).append(token, sampler != 0 ? &get<Sampler>(sampler) : nullptr);
}

void start_scoring(Handle decoder, const Ids& tokens) { get<Decoder>(decoder).start_scoring(tokens); }

bool advance_decoder(Handle decoder, double budget_ms) { return get<Decoder>(decoder).advance(budget_ms); }

val decoder_scores(Handle handle) {
  const Decoder& decoder = get<Decoder>(handle);
  return Record().set("scores", list_to_js(decoder.scores())).set("likeliest", list_to_js(decoder.likeliest()));
}

Handle make_sampler(const Fields& settings) {
  SamplingOptions options = {.repetition_penalty = settings.get<float>("repetitionPenalty"),
                             .temperature = settings.get<float>("temperature"),
                             .top_k = settings.get<size_t>("topK"),
                             .top_p = settings.get<double>("topP"),
                             .min_p = settings.get<float>("minP"),
                             .seed = settings.get<uint64_t>("seed")};
  for (const Fields& entry : settings.get<std::vector<Fields>>("logitBias")) {
    options.biases.push_back({entry.get<size_t>("token"), entry.get<float>("bias")});
  }
  return add(std::make_shared<Sampler>(std::move(options)));
}

// If `is_masked`, the bits of the tokens that may be chosen are on the stack.
int32_t sample_token(Handle sampler, Handle handle, bool is_masked) {
  const Tensor mask = is_masked ? take_tensor() : Tensor();
  return get<Decoder>(handle).next_token(get<Sampler>(sampler), mask.span<uint8_t>());
}

}  // namespace

EMSCRIPTEN_BINDINGS(generate) {
  bind<adapt_decoder>("adaptDecoder");
  bind<open_decoder>("openDecoder");
  bind<start_prompt>("startPrompt");
  bind<append_token>("appendToken");
  bind<start_scoring>("startScoring");
  bind<advance_decoder>("advanceDecoder");
  bind<decoder_scores>("decoderScores");
  bind<make_sampler>("makeSampler");
  bind<sample_token>("sampleToken");
}

}  // namespace weft::bindings
