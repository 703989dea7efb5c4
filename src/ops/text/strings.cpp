// Joining, splitting and normalising strings.
#include <algorithm>
#include <cwctype>
#include <string>

#include "ops/context.h"
#include "ops/movement/strided.h"
#include "ops/text/text.h"
#include "ops/text/vocabulary.h"

namespace weft {
namespace {

void infer_string_concat(InferContext& ctx) {
  ctx.require_same_type(0, 2, kStrings);
  ctx.set_output(0, DType::kString, broadcast_shapes(ctx.shape(0), ctx.shape(1)));
}

void run_string_concat(RunContext& ctx) {
  const Shape& shape = ctx.output_type(0).shape;
  std::vector<std::string> joined = blank_strings(shape);
  for (size_t input = 0; input < 2; ++input) {
    const Tensor part = expand(ctx.input(input), shape);
    for (size_t i = 0; i < joined.size(); ++i) joined[i] += part.string_at(i);
  }
  ctx.set_output(0, Tensor::from_strings(shape, joined));
}

void infer_string_split(InferContext& ctx) {
  ctx.require_type(0, kStrings);
  Shape shape = ctx.shape(0);
  ctx.set_output(1, DType::kInt64, shape);
  if (shape.has_rank()) shape.push_back(kUnknownDim);
  ctx.set_output(0, DType::kString, shape);
}

// Returns the number of parts, and stores them if `parts` is not null. A negative `most_cuts` is no limit.
size_t split_text(std::string_view text, std::string_view delimiter, int64_t most_cuts, std::string* parts) {
  constexpr std::string_view kSpaces = " \t\n\v\f\r";
  for (size_t count = 0;;) {
    if (delimiter.empty()) {
      text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
      if (text.empty()) return count;
    }
    size_t cut = delimiter.empty() ? text.find_first_of(kSpaces) : text.find(delimiter);
    if (static_cast<int64_t>(count) == most_cuts) cut = std::string_view::npos;
    if (parts != nullptr) parts[count] = text.substr(0, cut);
    ++count;
    if (cut == std::string_view::npos) return count;
    text.remove_prefix(cut + delimiter.size());
  }
}

void run_string_split(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  const std::string_view delimiter = ctx.attributes().get_string("delimiter", "");
  const int64_t most_cuts = ctx.attributes().get_int("maxsplit", -1);
  Tensor counts(DType::kInt64, x.shape());
  size_t widest = 0;
  for (size_t i = 0; i < x.count(); ++i) {
    const size_t count = split_text(x.string_at(i), delimiter, most_cuts, nullptr);
    counts.data<int64_t>()[i] = static_cast<int64_t>(count);
    widest = std::max(widest, count);
  }
  Shape shape = x.shape();
  shape.push_back(static_cast<Dim>(widest));
  std::vector<std::string> parts = blank_strings(shape);
  for (size_t i = 0; i < x.count(); ++i) split_text(x.string_at(i), delimiter, most_cuts, parts.data() + i * widest);
  ctx.set_output(0, Tensor::from_strings(shape, parts));
  ctx.set_output(1, std::move(counts));
}

enum class Case : uint8_t { kKept, kLower, kUpper };

// Character by character, by Unicode's simple mappings.
std::string in_case(std::string_view text, Case target, std::string_view locale) {
  if (target == Case::kKept) return std::string(text);
  constexpr uint32_t kSharpS = 0xdf;
  constexpr uint32_t kDottedCapitalI = 0x130;
  constexpr uint32_t kDotlessI = 0x131;
  const bool turkic = locale.starts_with("tr") || locale.starts_with("az");
  std::string changed;
  while (!text.empty()) {
    uint32_t code = take_character(text);
    if (target == Case::kLower) {
      code = turkic && code == 'I' ? kDotlessI : std::towlower(code);
    } else if (code != kSharpS) {
      code = turkic && code == 'i' ? kDottedCapitalI : std::towupper(code);
    }
    append_character(changed, code);
  }
  return changed;
}

Case case_change(const OpContext& ctx) {
  return static_cast<Case>(ctx.attr_choice("case_change_action", "NONE LOWER UPPER"));
}

void infer_string_normalizer(InferContext& ctx) {
  case_change(ctx);
  ctx.require_type(0, kStrings);
  ctx.require_rank(0, 1, 2);
  Shape shape = ctx.shape(0);
  if (shape.rank() == 2) ctx.require_shape(0, {1, kUnknownDim});
  if (shape.has_rank()) shape[shape.rank() - 1] = kUnknownDim;
  ctx.set_output(0, DType::kString, shape);
}

void run_string_normalizer(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  const std::string_view locale = ctx.attributes().get_string("locale", "");
  const std::span<const std::string> given = ctx.attr_strings("stopwords");
  const Case compared = given.empty() || ctx.attr_flag("is_case_sensitive") ? Case::kKept : Case::kLower;
  std::vector<std::string> stopwords(given.size());
  for (size_t i = 0; i < given.size(); ++i) stopwords[i] = in_case(given[i], compared, locale);
  const Vocabulary stopped(stopwords);

  const Case target = case_change(ctx);
  std::vector<std::string> kept = blank_strings({static_cast<Dim>(x.count()) + 1});
  size_t count = 0;
  for (size_t i = 0; i < x.count(); ++i) {
    if (stopped.find(in_case(x.string_at(i), compared, locale)) != Vocabulary::kAbsent) continue;
    kept[count++] = in_case(x.string_at(i), target, locale);
  }
  // With nothing left, the result is one empty string.
  count = std::max<size_t>(count, 1);
  Shape shape = x.shape();
  shape[shape.rank() - 1] = static_cast<Dim>(count);
  ctx.set_output(0, Tensor::from_strings(shape, {kept.data(), count}));
}

constexpr OpDef kOps[] = {
    {.name = "StringConcat", .infer = infer_string_concat, .run = run_string_concat, .inputs = {2}},
    {.name = "StringSplit",
     .infer = infer_string_split,
     .run = run_string_split,
     .outputs = {1, 2},
     .attributes = "delimiter maxsplit",
     .traits = kGivesAllOutputs},
    {.name = "StringNormalizer",
     .infer = infer_string_normalizer,
     .run = run_string_normalizer,
     .attributes = "case_change_action=NONE is_case_sensitive=0 locale stopwords"},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
