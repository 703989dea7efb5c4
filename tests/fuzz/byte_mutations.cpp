#include "byte_mutations.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "../cpp/mutations.h"
#include "kernels/reduction/checksum.h"

namespace weft::testing {
namespace {

constexpr uint64_t kVarint = 0;
constexpr uint64_t kFixed64 = 1;
constexpr uint64_t kDelimited = 2;
constexpr uint64_t kFixed32 = 5;

// The engine's own decoder is under test, and does not say where a field lies.
struct Field {
  uint64_t tag;
  std::string payload;  // Without its length.
};

int64_t odd_number(Dice& dice) { return dice.one_in(2) ? dice.pick(kExtremes) : dice.between(-2, 27); }

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::optional<uint64_t> take_varint(std::string_view& rest) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(rest[0]);
    rest.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

// Empty if the bytes are no message.
std::vector<Field> split_fields(std::string_view rest) {
  std::vector<Field> fields;
  while (!rest.empty()) {
    const uint64_t tag = take_varint(rest).value_or(0);
    const uint64_t type = tag & 7;
    std::optional<uint64_t> number;
    if (type == kVarint || type == kDelimited) number = take_varint(rest);
    if (type == kFixed64 || type == kFixed32) number = type == kFixed64 ? 8 : 4;
    if (tag < 8 || !number || (type != kVarint && *number > rest.size())) return {};
    const size_t length = type == kVarint ? 0 : static_cast<size_t>(*number);
    fields.push_back({tag, type == kVarint ? varint(*number) : std::string(rest.substr(0, length))});
    rest.remove_prefix(length);
  }
  return fields;
}

// The line around `at`, with its end.
std::string_view line_at(std::string_view text, size_t at) {
  const size_t start = text.substr(0, at).rfind('\n') + 1;
  return text.substr(start, std::min(text.find('\n', at), text.size()) + 1 - start);
}

}  // namespace

void mutate_protobuf(std::string& input, std::string_view other, Dice& dice, Scramble scramble) {
  std::vector<Field> fields = split_fields(input);
  if (fields.empty() || dice.one_in(16)) return scramble(input);
  // Of two, the longer, so that the graph gets more attention than the producer's name.
  const size_t index = std::max({dice.below(fields.size()), dice.below(fields.size())}, [&](size_t a, size_t b) {
    return fields[a].payload.size() < fields[b].payload.size();
  });
  const auto place = fields.begin() + static_cast<ptrdiff_t>(index);
  std::vector<Field> others = split_fields(other);
  const size_t kind = dice.below(16);
  if (kind == 0) {
    fields.erase(place);
  } else if (kind == 1) {
    fields.insert(place, dice.pick(others.empty() ? fields : others));
  } else if (kind == 2) {
    place->tag = dice.below(27) << 3 | (place->tag & 7);
  } else if ((place->tag & 7) == kVarint) {
    place->payload = varint(static_cast<uint64_t>(odd_number(dice)));
  } else {
    std::erase_if(others, [&](const Field& field) { return field.tag != place->tag; });
    mutate_protobuf(place->payload, others.empty() ? "" : dice.pick(others).payload, dice, scramble);
  }
  input.clear();
  for (const auto& [tag, payload] : fields) {
    input += varint(tag) + ((tag & 7) == kDelimited ? varint(payload.size()) : "") + payload;
  }
}

void mutate_weft(std::string& input, std::string_view /*other*/, Dice& dice, Scramble scramble) {
  uint32_t prefix = 0;
  std::memcpy(&prefix, input.data(), std::min(sizeof prefix, input.size()));
  const uint64_t end = uint64_t{prefix} + sizeof prefix;
  if (end < 16 || end + sizeof(uint64_t) > input.size() || dice.one_in(16)) return scramble(input);
  const auto size = static_cast<size_t>(end);
  if (dice.one_in(3)) {
    const int64_t number = odd_number(dice);
    const size_t width = dice.pick<size_t>({4, 8});
    std::memcpy(input.data() + dice.below(size / width) * width, &number, width);
  } else {
    // Every offset would be wrong if anything moved.
    const size_t at = dice.below(size);
    std::string part = input.substr(at, std::min<size_t>(32, size - at));
    const size_t length = part.size();
    scramble(part);
    part.copy(input.data() + at, length);
  }
  const uint64_t sum = kernels::checksum(reinterpret_cast<const std::byte*>(input.data()), size, 0);
  std::memcpy(input.data() + size, &sum, sizeof sum);
}

void mutate_text(std::string& input, std::string_view other, Dice& dice, Scramble scramble) {
  constexpr const char* kDigits = "0123456789";
  const size_t at = dice.below(input.size() + 1);
  const size_t kind = dice.below(6);
  if (const size_t first = input.find_first_of(kDigits, at); kind < 2 && first != std::string::npos) {
    const std::string number = dice.one_in(8)
                                   ? dice.pick({"1e308", "1e999", "1e-320", "-0", "0.5", "18446744073709551616"})
                                   : std::to_string(odd_number(dice));
    input.replace(first, input.find_first_not_of(kDigits, first) - first, number);
  } else if (kind == 2) {
    const std::string_view line = line_at(input, at);
    input.replace(static_cast<size_t>(line.data() - input.data()), dice.one_in(2) ? line.size() : 0,
                  line_at(other, dice.below(other.size() + 1)));
  } else {
    scramble(input);
  }
}

}  // namespace weft::testing
