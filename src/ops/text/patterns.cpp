// The operators that take regular expressions: RegexFullMatch, and the Tokenizer of scikit-learn's text pipelines.
#include <algorithm>
#include <memory>

#include "ops/context.h"
#include "ops/text/regex.h"
#include "ops/text/text.h"

namespace weft {
namespace {

using Characters = std::span<const uint32_t>;

// Each separator is another pass over the text.
constexpr size_t kMaxSeparators = 1000;

bool has_separators(const OpContext& ctx) { return !ctx.attr_strings("separators").empty(); }

// Either attribute has a spelling that asks for single characters, line ends included.
bool splits_characters(const OpContext& ctx) {
  const std::span<const std::string> separators = ctx.attr_strings("separators");
  if (separators.empty()) return ctx.attributes().get_string("tokenexp", "") == ".";
  return separators.size() == 1 && separators[0].empty();
}

struct Patterns : Packed {
  explicit Patterns(const OpContext& ctx) {
    size_t budget = kRegexBudget;
    const auto add = [&](std::string_view pattern) { list.push_back(compile_regex(pattern, budget)); };
    if (ctx.has_attr("pattern")) {
      add(ctx.attr_string("pattern"));
    } else if (splits_characters(ctx)) {
      add("(?s).");
    } else if (has_separators(ctx)) {
      for (const std::string& separator : ctx.attr_strings("separators")) add(separator);
    } else {
      add(ctx.attr_string("tokenexp"));
    }
  }

  std::vector<Regex> list;
};

void pack_patterns(PackContext& ctx) { ctx.set_packed(std::make_unique<Patterns>(ctx)); }

// `own` keeps them if the node was not packed.
const std::vector<Regex>& patterns_of(const RunContext& ctx, std::unique_ptr<Patterns>& own) {
  if (const auto* packed = ctx.packed<Patterns>()) return packed->list;
  own = std::make_unique<Patterns>(ctx);
  return own->list;
}

// Refuses a bad pattern at load. Before a run the text is known, and the patterns need not be compiled again.
void check_patterns(const InferContext& ctx) {
  if (!ctx.has_elements(0)) static_cast<void>(Patterns(ctx));
}

void infer_full_match(InferContext& ctx) {
  ctx.attr_string("pattern");
  check_patterns(ctx);
  ctx.require_type(0, kStrings);
  ctx.set_output(0, DType::kBool, ctx.shape(0));
}

void run_full_match(RunContext& ctx) {
  std::unique_ptr<Patterns> own;
  Matcher matcher(patterns_of(ctx, own)[0]);
  const Tensor& x = ctx.input(0);
  auto* matches = ctx.output(0).data<bool>();
  for (size_t i = 0; i < x.count(); ++i) matches[i] = matcher.matches_all(characters_of(x.string_at(i)));
}

void infer_tokenizer(InferContext& ctx) {
  ctx.attr_flag("mark");
  ctx.attr_string("pad_value");
  const int64_t shortest = ctx.attr_int("mincharnum");
  if (shortest < 1 || shortest > INT32_MAX) reject("mincharnum is {}: expected 1 or more", shortest);
  if (!has_separators(ctx) && ctx.attributes().get_string("tokenexp", "").empty()) {
    reject("expected separators or a tokenexp");
  }
  if (ctx.attr_strings("separators").size() > kMaxSeparators) {
    fail(ErrorCode::kLimit, "there are more than {} separators", kMaxSeparators);
  }
  if (splits_characters(ctx) && shortest > 1) reject("mincharnum is {}, but each token is one character", shortest);
  check_patterns(ctx);
  ctx.require_type(0, kStrings);
  ctx.require_rank(0, 1, 2);
  Shape shape = ctx.shape(0);
  if (shape.has_rank()) shape.push_back(kUnknownDim);
  ctx.set_output(0, DType::kString, shape);
}

// Adds the leftmost longest matches that have at least `shortest` characters, which is 1 or more.
void add_matches(Matcher& matcher, Characters text, size_t shortest, std::vector<Characters>& tokens) {
  const std::vector<uint32_t>& ends = matcher.longest_matches(text);
  for (size_t start = 0; start < text.size();) {
    const bool is_token = ends[start] != Matcher::kNoMatch && ends[start] - start >= shortest;
    if (is_token) tokens.push_back(text.subspan(start, ends[start] - start));
    start = is_token ? ends[start] : start + 1;
  }
}

// Adds the parts between those matches. As in onnxruntime, an empty match also takes the character after it.
void add_parts(Matcher& matcher, Characters text, size_t shortest, std::vector<Characters>& tokens) {
  const std::vector<uint32_t>& ends = matcher.longest_matches(text);
  for (size_t start = 0; start < text.size();) {
    size_t cut = start;
    while (cut < text.size() && ends[cut] == Matcher::kNoMatch) ++cut;
    if (cut - start >= shortest) tokens.push_back(text.subspan(start, cut - start));
    start = std::max<size_t>(ends[cut], cut + 1);
  }
}

void run_tokenizer(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  std::vector<std::vector<uint32_t>> texts(x.count());
  std::vector<std::vector<Characters>> rows(x.count());
  for (size_t i = 0; i < x.count(); ++i) {
    texts[i] = characters_of(x.string_at(i));
    rows[i].push_back(texts[i]);
  }

  // Each pattern works on what the one before it left.
  const auto add_tokens = has_separators(ctx) && !splits_characters(ctx) ? add_parts : add_matches;
  const size_t shortest = to_size(ctx.attr_int("mincharnum"));
  std::unique_ptr<Patterns> own;
  for (const Regex& pattern : patterns_of(ctx, own)) {
    Matcher matcher(pattern);
    for (std::vector<Characters>& row : rows) {
      std::vector<Characters> tokens;
      for (const Characters text : row) add_tokens(matcher, text, shortest, tokens);
      row = std::move(tokens);
    }
  }

  size_t width = 0;
  for (const std::vector<Characters>& row : rows) width = std::max(width, row.size());
  // With no token anywhere, there are no marks either.
  const bool marks = ctx.attr_flag("mark") && width > 0;
  if (marks) width += 2;
  Shape shape = x.shape();
  shape.push_back(static_cast<Dim>(width));
  std::vector<std::string> cells = blank_strings(shape);
  const std::string_view padding = ctx.attr_string("pad_value");
  for (size_t i = 0; i < rows.size(); ++i) {
    size_t cell = i * width;
    if (marks) cells[cell++] = "\x02";
    for (const Characters token : rows[i]) {
      for (const uint32_t character : token) append_character(cells[cell], character);
      ++cell;
    }
    if (marks) cells[cell++] = "\x03";
    while (cell < (i + 1) * width) cells[cell++] = padding;
  }
  ctx.set_output(0, Tensor::from_strings(shape, cells));
}

constexpr OpDef kOps[] = {
    {.name = "RegexFullMatch",
     .infer = infer_full_match,
     .run = run_full_match,
     .attributes = "pattern",
     .pack = pack_patterns},
    {.name = "com.microsoft.Tokenizer",
     .infer = infer_tokenizer,
     .run = run_tokenizer,
     .attributes = "mark mincharnum pad_value separators tokenexp",
     .pack = pack_patterns},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
