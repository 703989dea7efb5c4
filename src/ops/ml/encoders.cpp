// The ai.onnx.ml operators that look keys up, and those that make or read maps.
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "ops/invoke.h"
#include "ops/ml/common.h"
#include "ops/ml/key_index.h"

namespace weft {
namespace {

// The value at each position, or the one element of `fallback` for a position past them.
Tensor pick(const Tensor& values, const Tensor& fallback, const Tensor& positions) {
  Tensor result(values.dtype(), positions.shape());
  const size_t width = width_of(values.dtype());
  for (size_t i = 0; i < result.count(); ++i) {
    const auto position = static_cast<size_t>(positions.data<int64_t>()[i]);
    std::memcpy(result.data() + i * width,
                position < values.count() ? values.data() + position * width : fallback.data(), width);
  }
  result.own_strings();
  return result;
}

// LabelEncoder and CategoryMapper.

struct Mapping {
  ListAttribute keys, values;
};

struct PackedMapping : KeyIndex {
  explicit PackedMapping(const Mapping& mapping) : KeyIndex(mapping.keys.tensor()), values(mapping.values.tensor()) {}
  Tensor values;
};

Mapping label_mapping(const OpContext& ctx) {
  return {{ctx, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"}},
          {ctx, {"values_strings", "values_int64s", "values_floats", "values_tensor"}}};
}

Mapping category_mapping(const OpContext& ctx, DType from) {
  const ListAttribute strings(ctx, {"cats_strings"}), ints(ctx, {"cats_int64s"});
  return from == DType::kString ? Mapping{strings, ints} : Mapping{ints, strings};
}

void infer_mapping(InferContext& ctx, const Mapping& mapping) {
  require_length("the list of values", mapping.values.required().count(), mapping.keys.required().count());
  ctx.require_type(0, types(mapping.keys.dtype()));
  ctx.set_output(0, mapping.values.dtype(), ctx.shape(0));
}

Tensor default_value(const OpContext& ctx, DType dtype) {
  if (ctx.has_attr("default_tensor")) {
    const Tensor& given = ctx.attr("default_tensor").as_tensor();
    if (given.dtype() != dtype || given.count() != 1) reject("expected default_tensor to be one {}", dtype);
    return given;
  }
  if (is_in(dtype, kFloatTypes)) return Tensor::scalar(dtype, ctx.attributes().get_float("default_float", -0.0F));
  if (dtype == DType::kString) {
    const std::string text(ctx.attr_string("default_string"));
    return Tensor::from_strings({}, {&text, 1});
  }
  const int64_t number = ctx.attr_int("default_int64");
  return convert_fast(Tensor::from_ints({&number, 1}), dtype);
}

void map_values(RunContext& ctx, const PackedMapping& mapping) {
  ctx.set_output(0, pick(mapping.values, default_value(ctx, mapping.values.dtype()), mapping.find(ctx.input(0))));
}

void run_label_encoder(RunContext& ctx) {
  if (const auto* packed = ctx.packed<PackedMapping>()) return map_values(ctx, *packed);
  map_values(ctx, PackedMapping(label_mapping(ctx)));
}

// Its direction follows from the input's type, which `pack` cannot know.
struct PackedCategories : Packed {
  explicit PackedCategories(const OpContext& ctx)
      : from_strings(category_mapping(ctx, DType::kString)), from_ints(category_mapping(ctx, DType::kInt64)) {}
  PackedMapping from_strings, from_ints;
};

void infer_category_mapper(InferContext& ctx) {
  infer_mapping(ctx, category_mapping(ctx, ctx.dtype(0)));
  if (ctx.dtype(0) == DType::kUnknown) ctx.set_output(0, DType::kUnknown, ctx.shape(0));
}

void run_category_mapper(RunContext& ctx) {
  const DType from = ctx.input(0).dtype();
  const auto* packed = ctx.packed<PackedCategories>();
  if (packed == nullptr) return map_values(ctx, PackedMapping(category_mapping(ctx, from)));
  map_values(ctx, from == DType::kString ? packed->from_strings : packed->from_ints);
}

// OneHotEncoder.

ListAttribute categories(const OpContext& ctx) { return {ctx, {"cats_strings", "cats_int64s"}}; }

void infer_one_hot(InferContext& ctx) {
  const ListAttribute list = categories(ctx).required();
  if (!is_in(list.dtype(), types(DType::kString, DType::kInt64))) reject("expected strings or integers as categories");
  ctx.require_type(0, list.dtype() == DType::kString ? types(DType::kString) : kFeatureTypes);
  Shape shape = ctx.shape(0);
  if (shape.has_rank()) shape.push_back(list.count());
  ctx.set_output(0, DType::kFloat32, shape);
}

void run_one_hot(RunContext& ctx) {
  const Tensor x = ctx.input(0).dtype() == DType::kString ? ctx.input(0) : convert_fast(ctx.input(0), DType::kInt64);
  const auto* packed = ctx.packed<KeyIndex>();
  const Tensor positions = packed != nullptr ? packed->find(x) : KeyIndex(categories(ctx).tensor()).find(x);
  Tensor y = Tensor::zeros(DType::kFloat32, ctx.output_type(0).shape);
  const size_t count = y.size(-1);
  for (size_t i = 0; i < x.count(); ++i) {
    const auto position = static_cast<size_t>(positions.data<int64_t>()[i]);
    // NaN converts to some integer, but is no category.
    if (position < count && !(is_in(ctx.input(0).dtype(), kFloatTypes) && __builtin_isnan(ctx.input(0).real_at(i)))) {
      y.data<float>()[i * count + position] = 1;
    } else if (!ctx.attr_flag("zeros")) {
      reject("element {} is in no category, and zeros is 0", i);
    }
  }
  ctx.set_output(0, std::move(y));
}

// Maps.

void require_map(const InferContext& ctx, DType key) {
  const ValueType& x = ctx.input(0);
  if (!ctx.has_input(0) || (x.kind != ValueKind::kNone && x.kind != ValueKind::kMap) ||
      (x.key != DType::kUnknown && x.key != key)) {
    reject("expected a map with {} keys", key);
  }
}

ListAttribute vocabulary(const OpContext& ctx) { return {ctx, {"string_vocabulary", "int64_vocabulary"}}; }

void infer_dict_vectorizer(InferContext& ctx) {
  const ListAttribute words = vocabulary(ctx).required();
  require_map(ctx, words.dtype());
  ctx.set_output(0, ctx.dtype(0), {1, words.count()});
}

// One row that holds the value of each of `keys`, or zero.
void set_row(RunContext& ctx, const Tensor& values, const Tensor& keys, const Tensor& zero) {
  const Tensor positions = KeyIndex(ctx.input_value(0).map_keys()).find(keys);
  ctx.set_output(0, pick(values, zero, positions.view({1, static_cast<Dim>(keys.count())})));
}

void run_dict_vectorizer(RunContext& ctx) {
  const Tensor& values = ctx.input_value(0).map_values();
  set_row(ctx, values, vocabulary(ctx).tensor(), Tensor::zeros(values.dtype(), {}));
}

bool is_sparse(const OpContext& ctx) { return ctx.attr_choice("map_form", "DENSE SPARSE") == 1; }

void infer_cast_map(InferContext& ctx) {
  constexpr DType kTargets[] = {DType::kFloat32, DType::kString, DType::kInt64};
  require_map(ctx, DType::kInt64);
  if (is_sparse(ctx) && ctx.attr_int("max_map") <= 0) reject("expected max_map to be positive");
  ctx.set_output(0, kTargets[ctx.attr_choice("cast_to", "TO_FLOAT TO_STRING TO_INT64")],
                 {1, is_sparse(ctx) ? ctx.attr_int("max_map") : kUnknownDim});
}

void run_cast_map(RunContext& ctx) {
  const Value& map = ctx.input_value(0);
  const Attributes cast = Attributes().set_int("to", static_cast<int64_t>(ctx.output_type(0).dtype));
  Tensor keys = map.map_keys();
  if (is_sparse(ctx)) {
    const int64_t limit = ctx.attr_int("max_map");
    for (const int64_t key : keys.span<int64_t>()) {
      if (key < 0 || key >= limit) reject("key {} is outside a max_map of {}", key, limit);
    }
    keys = Tensor(DType::kInt64, {limit});
    for (size_t i = 0; i < keys.count(); ++i) keys.data<int64_t>()[i] = static_cast<int64_t>(i);
  } else if (keys.count() > 1) {
    keys = ctx.apply("TopK", {keys, Tensor::from_ints(keys.shape().dims())}, Attributes().set_int("largest", 0));
  }
  set_row(ctx, ctx.apply("Cast", {map.map_values()}, cast), keys,
          ctx.apply("Cast", {Tensor::zeros(DType::kInt64, {})}, cast));
}

void infer_zip_map(InferContext& ctx) {
  const ListAttribute labels = class_labels(ctx);
  ctx.require_type(0, types(DType::kFloat32));
  infer_rows(ctx, labels.count());
  ValueType maps = ValueType::sequence(DType::kFloat32);
  maps.key = labels.dtype();
  ctx.set_output(0, maps);
}

void run_zip_map(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  const Tensor labels = class_labels(ctx).tensor();
  std::vector<Value> maps(x.count() / labels.count());
  for (size_t i = 0; i < maps.size(); ++i) maps[i] = Value::map(labels, x.view(labels.shape(), i * labels.count()));
  ctx.set_output(0, Value::sequence(DType::kFloat32, std::move(maps)));
}

constexpr OpDef kOps[] = {
    {.name = "ai.onnx.ml.LabelEncoder",
     .infer = [](InferContext& ctx) { infer_mapping(ctx, label_mapping(ctx)); },
     .run = run_label_encoder,
     .attributes = "default_float default_int64=-1 default_string=_Unused default_tensor keys_floats keys_int64s "
                   "keys_strings keys_tensor values_floats values_int64s values_strings values_tensor",
     .pack = [](PackContext& ctx) { ctx.set_packed(std::make_unique<PackedMapping>(label_mapping(ctx))); }},
    {.name = "ai.onnx.ml.CategoryMapper",
     .infer = infer_category_mapper,
     .run = run_category_mapper,
     .attributes = "cats_int64s cats_strings default_int64=-1 default_string=_Unused",
     .pack = [](PackContext& ctx) { ctx.set_packed(std::make_unique<PackedCategories>(ctx)); }},
    {.name = "ai.onnx.ml.OneHotEncoder",
     .infer = infer_one_hot,
     .run = run_one_hot,
     .attributes = "cats_int64s cats_strings zeros=1",
     .pack = [](PackContext& ctx) { ctx.set_packed(std::make_unique<KeyIndex>(categories(ctx).tensor())); }},
    {.name = "ai.onnx.ml.DictVectorizer",
     .infer = infer_dict_vectorizer,
     .run = run_dict_vectorizer,
     .attributes = "int64_vocabulary string_vocabulary",
     .traits = kAnyValues},
    {.name = "ai.onnx.ml.CastMap",
     .infer = infer_cast_map,
     .run = run_cast_map,
     .attributes = "cast_to=TO_FLOAT map_form=DENSE max_map=1",
     .traits = kAnyValues},
    {.name = "ai.onnx.ml.ZipMap",
     .infer = infer_zip_map,
     .run = run_zip_map,
     .attributes = "classlabels_int64s classlabels_strings"},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
