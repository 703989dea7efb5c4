#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"

namespace weft {

// Numbers strings in their byte order, so that they can be sorted and matched as integers. It borrows the text.
class Vocabulary {
 public:
  static constexpr size_t kAbsent = SIZE_MAX;

  explicit Vocabulary(std::span<const std::string> words);
  explicit Vocabulary(const Tensor& words);

  size_t find(std::string_view word) const;

 private:
  void sort();
  std::vector<std::string_view> words_;
};

}  // namespace weft
