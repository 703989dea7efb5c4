#include <algorithm>
#include <cstdlib>
#include <string>
#include <unordered_map>

#include "core/error.h"
#include "ops/op.h"

namespace weft {
namespace {

constinit const OpRegistration* registrations = nullptr;

// Takes the next word off a list of words with spaces or slashes between.
std::string_view next_word(std::string_view& text) {
  size_t first = 0;
  size_t end = 0;
  for (; end < text.size(); ++end) {
    if (text[end] != ' ' && text[end] != '/') continue;
    if (end > first) break;
    ++first;
  }
  const std::string_view word(text.data() + first, end - first);
  text.remove_prefix(end);
  return word;
}

Attribute parse_default(std::string_view name, std::string_view text) {
  const std::string value(text);
  char* end = nullptr;
  const int64_t integer = std::strtoll(value.c_str(), &end, 10);
  if (!value.empty() && *end == 0) return Attribute::of_int(name, integer);
  const float real = std::strtof(value.c_str(), &end);
  if (!value.empty() && *end == 0) return Attribute::of_float(name, real);
  return Attribute::of_string(name, text);
}

const Attributes& defaults_of(const OpDef& op) {
  static std::unordered_map<const void*, Attributes> parsed;
  if (const auto found = parsed.find(&op); found != parsed.end()) return found->second;
  // Stored only when whole, or a failed allocation would cost every later model a default.
  Attributes defaults;
  std::string_view rest = op.attributes;
  for (std::string_view word = next_word(rest); !word.empty(); word = next_word(rest)) {
    const size_t equals = word.find('=');
    if (equals != std::string_view::npos) defaults.set(parse_default(word.substr(0, equals), word.substr(equals + 1)));
  }
  return parsed[&op] = std::move(defaults);
}

void check_count(const char* what, size_t count, Arity arity) {
  if (count >= arity.min && (arity.max == kVariadic || count <= arity.max)) return;
  const char* pattern = arity.min == arity.max ? "{}" : (arity.max == kVariadic ? "at least {}" : "{} to {}");
  fail(ErrorCode::kInvalidModel, "has {} {}: expected {}", count, what, format(pattern, arity.min, arity.max));
}

}  // namespace

struct Registry {
  static std::vector<const OpDef*> sorted(bool imported) {
    std::vector<const OpDef*> ops;
    for (const OpRegistration* group = registrations; group != nullptr; group = group->next_) {
      for (const OpDef& op : group->ops_) {
        if ((op.infer == nullptr) == imported) ops.insert(position(ops, op.name), &op);
      }
    }
    return ops;
  }

  static std::vector<const OpDef*>::const_iterator position(const std::vector<const OpDef*>& ops,
                                                            std::string_view name) {
    return std::lower_bound(ops.begin(), ops.end(), name,
                            [](const OpDef* op, std::string_view key) { return op->name < key; });
  }

  static const OpDef* find(const std::vector<const OpDef*>& ops, std::string_view name) {
    const auto found = position(ops, name);
    return found != ops.end() && (*found)->name == name ? *found : nullptr;
  }

  static const std::vector<const OpDef*>& ops() {
    static const std::vector<const OpDef*> list = sorted(false);
    return list;
  }
};

OpRegistration::OpRegistration(std::span<const OpDef> ops) noexcept : ops_(ops), next_(registrations) {
  registrations = this;
}

std::span<const OpDef* const> all_ops() { return Registry::ops(); }

const OpDef* find_op(std::string_view name) { return Registry::find(Registry::ops(), name); }

const OpDef* find_imported_op(std::string_view name) {
  static const std::vector<const OpDef*> imported = Registry::sorted(true);
  return Registry::find(imported, name);
}

const OpDef& require_op(std::string_view name) {
  const OpDef* op = find_op(name);
  if (op == nullptr) fail(ErrorCode::kUnsupported, "the operator {} is not supported", name);
  return *op;
}

bool is_one_of(std::string_view op, std::initializer_list<std::string_view> names) {
  return std::ranges::contains(names, op);
}

const Attribute* find_attribute(const OpDef& op, const Attributes& given, std::string_view name) {
  const Attribute* attribute = given.find(name);
  return attribute != nullptr ? attribute : defaults_of(op).find(name);
}

int find_word(std::string_view words, std::string_view wanted) {
  int position = 0;
  for (std::string_view word = next_word(words); !word.empty(); word = next_word(words), ++position) {
    if (word.substr(0, word.find('=')) == wanted) return position;
  }
  return -1;
}

void check_signature(const OpDef& op, const Attributes& attributes, size_t input_count, size_t output_count) {
  check_count("inputs", input_count, op.inputs);
  check_count("outputs", output_count, op.outputs);
  for (const Attribute& attribute : attributes) {
    if (find_word(op.attributes, attribute.name()) < 0) {
      fail(ErrorCode::kUnsupported, "the attribute \"{}\" is not supported", attribute.name());
    }
  }
}

Tensor Packed::unpack(size_t input) const { fail(ErrorCode::kEngineFailed, "input {} cannot be unpacked", input); }

}  // namespace weft
