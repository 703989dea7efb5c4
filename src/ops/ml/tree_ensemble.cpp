// TreeEnsemble, and the classifier and regressor that came before it.
#include <memory>

#include "ops/invoke.h"
#include "ops/ml/common.h"
#include "ops/ml/trees.h"

namespace weft {
namespace {

// In the order of TreeEnsemble's numbers for them.
enum Function : uint8_t { kAverage, kSum, kMin, kMax };

ListAttribute base_values(const OpContext& ctx) { return {ctx, {"base_values", "base_values_as_tensor"}}; }

Dim target_count(const OpContext& ctx) {
  const Dim targets = ctx.has_attr("n_targets") ? ctx.attr_int("n_targets") : class_labels(ctx).count();
  if (targets <= 0) reject("n_targets is {}: expected at least one", targets);
  return targets;
}

void pack_trees(PackContext& ctx) { ctx.set_packed(std::make_unique<Trees>(ctx, target_count(ctx))); }

// What the trees say of each row, base values included.
struct Evaluation {
  Evaluation(const RunContext& ctx, size_t output, Function function)
      : trees(ctx.packed<Trees>()),
        scores(Tensor::zeros(DType::kFloat64, ctx.output_type(output).shape)),
        reached(Tensor::zeros(DType::kBool, scores.shape())) {
    if (trees == nullptr) trees = (own = std::make_unique<Trees>(ctx, target_count(ctx))).get();
    const Tensor x = convert_fast(ctx.input(0), DType::kFloat64);
    if (x.size(-1) < trees->features)
      reject("the trees read {} features, but a row has {}", trees->features, x.size(-1));
    const auto aggregate = static_cast<kernels::Aggregate>(function == kAverage ? 0 : function - kSum);
    const kernels::Forest forest = trees->forest(aggregate, ctx.input(0).dtype() != DType::kFloat64);
    kernels::evaluate_forest(forest, x.data<double>(), scores.size(0), x.size(-1), scores.data<double>(),
                             reached.data<uint8_t>());

    const Tensor bases = convert_fast(base_values(ctx).tensor(), DType::kFloat64);
    for (size_t i = 0; i < scores.count(); ++i) {
      double& score = scores.data<double>()[i];
      if (function == kAverage && !forest.roots.empty()) score /= static_cast<double>(forest.roots.size());
      if (i % trees->targets >= bases.count()) continue;
      score += bases.data<double>()[i % trees->targets];
      reached.data<uint8_t>()[i] = 1;
    }
  }

  std::span<double> row(size_t index) { return scores.span<double>().subspan(index * trees->targets, trees->targets); }

  std::unique_ptr<Trees> own;
  const Trees* trees;
  Tensor scores, reached;
};

void regress(RunContext& ctx, Function function, PostTransform transform) {
  Evaluation evaluation(ctx, 0, function);
  for (size_t i = 0; i < evaluation.scores.size(0); ++i) transform_scores(transform, evaluation.row(i));
  ctx.set_output(0, convert_fast(evaluation.scores, ctx.output_type(0).dtype));
}

int numbered_choice(const OpContext& ctx, const char* name, int64_t last) {
  const int64_t number = ctx.attr_int(name);
  if (number < 0 || number > last) reject("{} is {}: expected 0 to {}", name, number, last);
  return static_cast<int>(number);
}

void infer_ensemble(InferContext& ctx) {
  ctx.require_type(0, kFloatTypes);
  ctx.attr_int("n_targets");
  ctx.set_output(0, ctx.dtype(0), {infer_rows(ctx), target_count(ctx)});
}

void run_ensemble(RunContext& ctx) {
  regress(ctx, static_cast<Function>(numbered_choice(ctx, "aggregate_function", kMax)),
          static_cast<PostTransform>(numbered_choice(ctx, "post_transform", static_cast<int>(PostTransform::kProbit))));
}

void infer_regressor(InferContext& ctx) {
  ctx.require_type(0, kFeatureTypes);
  const Dim bases = base_values(ctx).count(), targets = ctx.attr_int("n_targets");
  if (bases != 0) require_length("base_values", bases, targets);
  ctx.set_output(0, DType::kFloat32, {infer_rows(ctx), target_count(ctx)});
}

void run_regressor(RunContext& ctx) {
  regress(ctx, static_cast<Function>(ctx.attr_choice("aggregate_function", "AVERAGE SUM MIN MAX")),
          post_transform(ctx));
}

void infer_classifier(InferContext& ctx) {
  ctx.require_type(0, kFeatureTypes);
  const ListAttribute labels = class_labels(ctx);
  const Dim rows = infer_rows(ctx), bases = base_values(ctx).count();
  if (bases > 1) require_length("base_values", bases, labels.count());
  ctx.set_output(0, labels.dtype(), {rows});
  ctx.set_output(1, DType::kFloat32, {rows, labels.count()});
}

// Converters give the trees of a binary model one score, the second class's, and usually file it under the first. It is
// a probability if no weight is negative, and otherwise a margin. The specification is silent; this is onnxruntime's
// rule.
void run_classifier(RunContext& ctx) {
  Evaluation evaluation(ctx, 1, kSum);
  const Trees& trees = *evaluation.trees;
  const PostTransform transform = post_transform(ctx);
  const bool is_binary = trees.targets == 2 && trees.lowest_target == trees.highest_target;
  const bool is_spread = is_binary && trees.lowest_target == 0 && base_values(ctx).count() < 2;
  Tensor classes(DType::kInt64, ctx.output_type(0).shape);
  for (size_t i = 0; i < classes.count(); ++i) {
    const std::span<double> row = evaluation.row(i);
    const uint8_t* reached = evaluation.reached.data<uint8_t>() + i * trees.targets;
    size_t best = 0;
    for (size_t j = 1; j < row.size(); ++j) {
      if (reached[j] != 0 && (reached[best] == 0 || row[j] > row[best])) best = j;
    }
    if (is_binary) best = row[trees.lowest_target] > (trees.has_negative_weight ? 0 : 0.5) ? 1 : 0;
    classes.data<int64_t>()[i] = static_cast<int64_t>(best);
    is_spread ? transform_binary(transform, !trees.has_negative_weight, row.data()) : transform_scores(transform, row);
  }
  set_classes(ctx, classes, evaluation.scores);
}

// Hit rates are hints that do not affect the result.
#define WEFT_LABELLED_NODES                                                                           \
  "base_values base_values_as_tensor nodes_falsenodeids nodes_featureids nodes_hitrates "             \
  "nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids nodes_treeids " \
  "nodes_truenodeids nodes_values nodes_values_as_tensor post_transform=NONE "

constexpr OpDef kOps[] = {
    {.name = "ai.onnx.ml.TreeEnsemble",
     .infer = infer_ensemble,
     .run = run_ensemble,
     .attributes = "aggregate_function=1 leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs "
                   "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true nodes_modes "
                   "nodes_splits nodes_trueleafs nodes_truenodeids post_transform=0 tree_roots",
     .work = Work::kDense,
     .pack = pack_trees},
    {.name = "ai.onnx.ml.TreeEnsembleClassifier",
     .infer = infer_classifier,
     .run = run_classifier,
     .outputs = {2},
     .attributes = WEFT_LABELLED_NODES "class_ids class_nodeids class_treeids class_weights class_weights_as_tensor "
                                       "classlabels_int64s classlabels_strings",
     .work = Work::kDense,
     .pack = pack_trees},
    {.name = "ai.onnx.ml.TreeEnsembleRegressor",
     .infer = infer_regressor,
     .run = run_regressor,
     .attributes = WEFT_LABELLED_NODES "aggregate_function=SUM n_targets target_ids target_nodeids target_treeids "
                                       "target_weights target_weights_as_tensor",
     .work = Work::kDense,
     .pack = pack_trees},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
