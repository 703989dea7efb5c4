#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "../cpp/support.h"

// Valid files of decoders that are as small as can be. The dice choose the family, sizes, types and settings.
namespace weft::testing {

// As these files hold a number.
template <class T>
std::string bytes_of(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// Text after its length: a string in a GGUF file, or the header of a safetensors file.
inline std::string with_length(std::string_view text) { return bytes_of<uint64_t>(text.size()).append(text); }

// One file, or now and then the two of a split model.
std::vector<std::string> draw_gguf(Dice& dice);

struct Checkpoint {
  std::string config;
  std::string index;  // Empty unless it has shards. It then has only one.
  std::string safetensors;
};

// Its JSON has a member on each line, so that lines can be swapped.
Checkpoint draw_checkpoint(Dice& dice);

}  // namespace weft::testing
