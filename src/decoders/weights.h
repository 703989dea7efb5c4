#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "decoders/config.h"
#include "decoders/recipe.h"
#include "formats/weights/stored_weight.h"
#include "graph/constant.h"

namespace weft::decoders {

// What a format calls each weight, without ".weight" or ".bias". Those of a layer follow its prefix and number.
struct WeightNames {
  const char *embedding, *final_norm, *output, *layer_prefix;
  const char *attention_norm, *query, *key, *value, *query_key_value, *query_norm, *key_norm, *attention_output;
  const char *feed_forward_norm, *gate, *up, *gate_and_up, *down;
  // Gemma's, which has two more norms and gives one of the others another name.
  const char *attention_result_norm, *gemma_feed_forward_norm, *feed_forward_result_norm;
};

extern const WeightNames kCheckpointNames;
extern const WeightNames kGgufNames;

struct Weight {
  std::shared_ptr<Constant> constant;
  Shape shape;  // Counting weights.
  const kernels::GgmlType* ggml_type = nullptr;
  bool is_used = false;
};

// A decoder's weights by name, from any number of files.
class Weights {
 public:
  // Matrices of floats are narrowed as they are read, and for that the config must have the vocabulary's size.
  Weights(const WeightNames& names, const Config& config, const Narrowing& narrowing);

  const WeightNames& names() const { return names_; }
  size_t size() const { return weights_.size(); }

  // Reads it under `name`. `location` is that of `file`.
  void read(const std::string& name, const StoredWeight& stored, ByteSource& file, const std::string& location);

  bool has(const std::string& name) const { return weights_.contains(name); }
  // Throws kInvalidModel if it is missing, or has another shape. The shape may have unknown dimensions.
  const Weight& use(const std::string& name, const Shape& shape);
  // The same for a vector, as float32.
  Tensor use_vector(const std::string& name, int64_t size);
  // Throws kUnsupported if the graph has no place for one, since leaving it out would change the results. Throws
  // kInvalidInput if a rule for narrowing has matched none.
  void require_all_used() const;

 private:
  // Returns false if it is to stay as it is.
  bool narrow(const std::string& name, const StoredWeight& stored, ByteSource& file, Weight& weight);
  Weight read_narrowed(const StoredWeight& stored, ByteSource& file, const kernels::GgmlType& type) const;

  const WeightNames& names_;
  DType narrow_to_;
  NarrowingRules rules_;
  Recipe recipe_;
  bool is_tied_;
  std::map<std::string, Weight> weights_;
};

}  // namespace weft::decoders
