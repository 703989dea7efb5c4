#pragma once

#include <string>
#include <vector>

#include "formats/json/document.h"
#include "formats/weights/stored_weight.h"

namespace weft {

struct GgufHeader {
  // An object of the file's keys and values, but for the tokenizer's. Its lists have a thousand items at most, in all.
  Json settings;
  // The keys that start with "tokenizer.", as the text of a JSON object. They hold far too many items for a tree.
  std::string tokenizer;
  std::vector<StoredWeight> weights;
};

bool is_gguf(ByteSource& source);

// Throws kInvalidModel if the header is damaged, and kUnsupported for another version or an unknown type of tensor.
GgufHeader read_gguf(ByteSource& source);

}  // namespace weft
