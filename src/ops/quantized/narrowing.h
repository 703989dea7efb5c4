#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"
#include "kernels/ggml/quantize.h"

// What readers and the pass share when they store weights in fewer bits.
namespace weft {

// Each type is float16, int8 or int4, or kUnknown to leave a weight as it is.
struct Narrowing {
  struct Rule {
    std::string pattern;  // For a whole name, with * for any text.
    DType type;
  };

  DType type = DType::kUnknown;
  std::vector<Rule> rules = {};
  bool is_for_onnx = false;  // ONNX has no type between 4 and 8 bits.

  bool is_idle() const { return type == DType::kUnknown && rules.empty(); }
};

// Applies the rules, and remembers which of them have matched.
class NarrowingRules {
 public:
  explicit NarrowingRules(const Narrowing& narrowing) : rules_(narrowing.rules), have_matched_(rules_.size()) {}

  // That of the first rule that matches a weight's name, or its reader's.
  std::optional<DType> type_for(std::string_view name, std::string_view reader = {});
  // Throws kInvalidInput, since a misspelt pattern would do nothing.
  void require_all_matched() const;

 private:
  std::vector<Narrowing::Rule> rules_;
  std::vector<bool> have_matched_;
  std::string first_name_;
};

class NarrowMatrix {
 public:
  // `rows` is a matrix of float32. `moments` is the sum of x x^T over some inputs that it is multiplied with, or none.
  NarrowMatrix(const Tensor& rows, const kernels::Grid& grid, const Tensor& moments = {});

  // Otherwise a weight was not finite, or was too large for its scale.
  bool is_sound() const;
  Tensor widened() const;
  // Writes the rows as blocks of the type whose grid it has.
  void store(const kernels::GgmlType& type, uint8_t* target) const { kernels::store_ggml(matrix_, type, target); }

  Tensor scales, zeros;  // float32 and int8 [rows, blocks]
  Tensor quants;         // int8 [rows, length]

 private:
  kernels::RoundedMatrix matrix_;
};

}  // namespace weft
