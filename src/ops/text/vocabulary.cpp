#include "ops/text/vocabulary.h"

#include <algorithm>

namespace weft {

Vocabulary::Vocabulary(std::span<const std::string> words) : words_(words.size()) {
  for (size_t i = 0; i < words_.size(); ++i) words_[i] = words[i];
  sort();
}

Vocabulary::Vocabulary(const Tensor& words) : words_(words.count()) {
  for (size_t i = 0; i < words_.size(); ++i) words_[i] = words.string_at(i);
  sort();
}

// A heap sort is a fraction of std::sort's size.
void Vocabulary::sort() {
  std::make_heap(words_.begin(), words_.end());
  std::sort_heap(words_.begin(), words_.end());
}

size_t Vocabulary::find(std::string_view word) const {
  const auto found = std::lower_bound(words_.begin(), words_.end(), word);
  return found != words_.end() && *found == word ? static_cast<size_t>(found - words_.begin()) : kAbsent;
}

}  // namespace weft
