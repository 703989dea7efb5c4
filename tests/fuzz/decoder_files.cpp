#include "decoder_files.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "../cpp/mutations.h"
#include "byte_mutations.h"
#include "decoders/readers.h"
#include "tiny_decoder.h"

namespace weft::testing {
namespace {

constexpr std::string_view kGgufStart = "GGUF\3";
constexpr size_t kTensorCountAt = 8, kKeyCountAt = 16;
constexpr size_t kLengthBytes = sizeof(uint64_t);

// Throws kEngineFailed where a reader breaks its promise to stay within the file.
class StrictSource final : public ByteSource {
 public:
  explicit StrictSource(std::string_view bytes) : bytes_(bytes) {}

  uint64_t size() const override { return bytes_.size(); }
  void read(uint64_t offset, std::span<std::byte> target) override {
    if (offset > size() || target.size() > size() - offset) {
      fail(ErrorCode::kEngineFailed, "{} bytes from {} on are not in a file of {}", target.size(), offset, size());
    }
    std::ranges::copy(std::as_bytes(std::span(bytes_)).subspan(static_cast<size_t>(offset), target.size()),
                      target.begin());
  }

 private:
  std::string_view bytes_;
};

Narrowing narrowing_of(std::string_view input) {
  constexpr DType kChoices[] = {DType::kUnknown, DType::kInt8, DType::kInt4};
  return {.type = kChoices[input.size() % std::size(kChoices)]};
}

// Gives the reader each part that it asks for. `find` returns nothing for a file that does not exist.
Model read_parts(ModelReader& reader, FunctionRef<std::string_view(const std::string&)> find) {
  while (const std::optional<Part> part = reader.next_part()) {
    if (part->location.starts_with('.') ||
        part->location.find_first_of(std::string_view("/\\\0", 3)) != std::string::npos) {
      fail(ErrorCode::kEngineFailed, "\"{}\" is not the name of a file in the model's folder", part->location);
    }
    StrictSource file(find(part->location));
    if (file.size() == 0 && !part->is_optional) fail(ErrorCode::kIo, "{} is missing", part->location);
    reader.read_part(file.size() > 0 ? &file : nullptr);
  }
  return reader.finish();
}

Dice dice_for(const NodeCase& from) { return Dice(std::hash<std::string>()(from.graph.name)); }

// Zero past the end.
uint64_t number_at(std::string_view bytes, size_t at) {
  uint64_t number = 0;
  if (at + sizeof number <= bytes.size()) std::memcpy(&number, bytes.data() + at, sizeof number);
  return number;
}

// A key with its value, or the description of a tensor.
struct Record {
  size_t start;
  std::string_view name, rest;

  bool is_tensor() const { return name.ends_with(".weight") || name.ends_with(".bias"); }
  std::string bytes() const { return with_length(name).append(rest); }
};

// The reader is under test, and gives up on a damaged header. So a record is whatever starts as a dotted name does, and
// lasts until the next one.
std::vector<Record> find_records(std::string_view file) {
  constexpr size_t kMostNameBytes = 80, kMostValueBytes = 64;
  std::vector<Record> records;
  for (size_t at = 0; at + kLengthBytes < file.size(); ++at) {
    const uint64_t length = number_at(file, at);
    if (length == 0 || length > std::min(kMostNameBytes, file.size() - at - kLengthBytes)) continue;
    const std::string_view name = file.substr(at + kLengthBytes, static_cast<size_t>(length));
    if (name[0] < 'a' || !name.contains('.') || name.contains('\0')) continue;
    if (!records.empty()) {
      Record& last = records.back();
      last.rest = last.rest.substr(0, at - last.start - kLengthBytes - last.name.size());
    }
    records.push_back({at, name, file.substr(at + kLengthBytes + name.size(), kMostValueBytes)});
    at += kLengthBytes + name.size() - 1;
  }
  return records;
}

void plant_number(std::string& bytes, Dice& dice) {
  if (bytes.size() < 4) return;
  const int64_t whole = dice.one_in(2) ? dice.pick(kExtremes) : dice.between(-1, 40);
  const std::string number = dice.one_in(6) ? bytes_of(dice.pick<float>({0, 1, -1, 1e-37F, 3e38F, INFINITY, NAN}))
                                            : bytes_of(whole).substr(0, dice.pick<size_t>({4, 8}));
  const size_t at = dice.below(bytes.size() / 4) * 4;
  number.copy(bytes.data() + at, bytes.size() - at);
}

// In the header of the file that the record at `start` is in.
void add_to_count(std::string& input, size_t start, bool is_tensor, int64_t change) {
  const size_t header = input.rfind(kGgufStart, start);
  if (header == std::string::npos) return;
  const size_t at = header + (is_tensor ? kTensorCountAt : kKeyCountAt);
  if (at + kLengthBytes > start) return;
  input.replace(at, kLengthBytes, bytes_of(number_at(input, at) + static_cast<uint64_t>(change)));
}

Checkpoint split_checkpoint(std::string_view input) {
  const auto take_text = [&] {
    const std::string text(input.substr(0, input.find('\0')));
    input.remove_prefix(std::min(text.size() + 1, input.size()));
    return text;
  };
  return {take_text(), take_text(), std::string(input)};
}

std::string joined(const Checkpoint& files) { return files.config + '\0' + files.index + '\0' + files.safetensors; }

std::string header_of(std::string_view safetensors) {
  if (safetensors.size() < kLengthBytes) return {};
  const uint64_t length = std::min<uint64_t>(number_at(safetensors, 0), safetensors.size());
  return std::string(safetensors.substr(kLengthBytes, static_cast<size_t>(length)));
}

}  // namespace

std::string seed_gguf(const NodeCase& from) {
  Dice dice = dice_for(from);
  std::string input;
  for (const std::string& file : draw_gguf(dice)) input += file;
  return input;
}

std::string seed_checkpoint(const NodeCase& from) {
  Dice dice = dice_for(from);
  return joined(draw_checkpoint(dice));
}

void mutate_gguf(std::string& input, std::string_view other, Dice& dice, Scramble scramble) {
  const std::vector<Record> records = find_records(input), others = find_records(other);
  if (records.empty() || others.empty() || dice.one_in(8)) return scramble(input);
  const Record record = dice.pick(records), borrowed = dice.pick(others);
  std::string name(record.name), rest(record.rest);
  const size_t kind = dice.below(8);
  if (kind == 0) {
    const bool is_tensor = record.is_tensor();
    input.erase(record.start, record.bytes().size());
    return add_to_count(input, record.start, is_tensor, -1);
  }
  if (kind == 1) {
    const bool is_tensor = borrowed.is_tensor();
    input.insert(record.start, borrowed.bytes());
    return add_to_count(input, record.start, is_tensor, 1);
  }
  if (kind == 2) {
    rest = borrowed.rest;
  } else if (kind == 3) {
    scramble(dice.one_in(2) ? name : rest);
  } else {
    plant_number(rest, dice);
  }
  input.replace(record.start, record.bytes().size(), with_length(name) + rest);
}

void mutate_checkpoint(std::string& input, std::string_view other, Dice& dice, Scramble scramble) {
  if (dice.one_in(8)) return scramble(input);
  Checkpoint files = split_checkpoint(input);
  const Checkpoint others = split_checkpoint(other);
  if (!files.index.empty() && dice.one_in(4)) {
    mutate_text(files.index, others.index, dice, scramble);
  } else if (dice.one_in(2)) {
    mutate_text(files.config, others.config, dice, scramble);
  } else {
    std::string header = header_of(files.safetensors);
    const size_t end = kLengthBytes + header.size();
    mutate_text(header, header_of(others.safetensors), dice, scramble);
    std::string length = bytes_of<uint64_t>(header.size());
    if (dice.one_in(16)) plant_number(length, dice);
    files.safetensors.replace(0, end, length + header);
  }
  input = joined(files);
}

Model read_gguf_files(std::string_view input) {
  const size_t split = std::min(input.find(kGgufStart, 1), input.size());
  StrictSource first(input.substr(0, split));
  const auto reader = decoders::open_gguf(first, {"tiny-00001-of-00002.gguf", narrowing_of(input)});
  return read_parts(*reader, [&](const std::string&) { return input.substr(split); });
}

Model read_checkpoint_files(std::string_view input) {
  const Checkpoint files = split_checkpoint(input);
  StrictSource config(files.config);
  const auto reader = decoders::open_checkpoint(config, {"config.json", narrowing_of(input)});
  return read_parts(*reader, [&](const std::string& location) -> std::string_view {
    if (location == "model.safetensors.index.json") return files.index;
    if (location == "model.safetensors" && !files.index.empty()) return {};
    return files.safetensors;
  });
}

}  // namespace weft::testing
