// Linear models and support vector machines. Each starts from the products of a row with vectors in an attribute.
#include <algorithm>
#include <cmath>

#include "core/parallel.h"
#include "kernels/gemm/matvec.h"
#include "ops/invoke.h"
#include "ops/ml/common.h"

namespace weft {
namespace {

enum class Kernel : uint8_t { kLinear, kPolynomial, kRadial, kSigmoid };

Dim float_count(const OpContext& ctx, const char* name) { return static_cast<Dim>(ctx.attr_floats(name).size()); }

// Checks an attribute that holds `count` vectors as long as a row. Returns the number of rows.
Dim infer_vectors(const InferContext& ctx, const char* name, Dim count) {
  const Dim length = float_count(ctx, name);
  if (count <= 0 || length == 0 || length % count != 0)
    reject("{} has {} elements: expected {} vectors", name, length, count);
  post_transform(ctx);
  ctx.require_type(0, kFeatureTypes);
  return infer_rows(ctx, length / count);
}

// Calls body(row, values, work) for each row of input 0, in parallel. `values` holds the kernel function of the row and
// each vector of the attribute, and `work` has room for `work_size` more.
void for_each_row(const RunContext& ctx, const char* name, Kernel kernel, int64_t work_size,
                  FunctionRef<void(size_t, std::span<const float>, double*)> body) {
  const Tensor x = convert_fast(ctx.input(0), DType::kFloat32);
  const std::span<const float> vectors = ctx.attr_floats(name), params = ctx.attr_floats("kernel_params");
  const size_t features = x.size(-1), count = vectors.size() / features;
  const double gamma = params.empty() ? 0 : params[0], offset = params.empty() ? 0 : params[1];
  const double degree = params.empty() ? 0 : params[2];
  const Scratch values = Scratch::of<float>(count), work = Scratch::of<double>(work_size);
  parallel_for(x.count() / features, vectors.size(), [&](size_t begin, size_t end, size_t thread) {
    const std::span<float> row_values(values.get<float>(thread), count);
    for (size_t row = begin; row < end; ++row) {
      (kernel == Kernel::kRadial ? kernels::square_distances : kernels::dot_rows)(
          vectors.data(), features, count, features, x.data<float>() + row * features, row_values.data());
      for (size_t i = 0; kernel != Kernel::kLinear && i < count; ++i) {
        const double scaled = gamma * row_values[i];
        row_values[i] = static_cast<float>(kernel == Kernel::kRadial    ? std::exp(-scaled)
                                           : kernel == Kernel::kSigmoid ? std::tanh(scaled + offset)
                                                                        : std::pow(scaled + offset, degree));
      }
      body(row, row_values, work.get<double>(thread));
    }
  });
}

// The product of each row with each vector of "coefficients", plus its own intercept or the one for all.
Tensor linear_scores(const RunContext& ctx, const Shape& shape, std::span<const float> intercepts) {
  Tensor scores(DType::kFloat64, shape);
  const size_t columns = scores.size(1);
  auto* const data = scores.data<double>();
  for_each_row(ctx, "coefficients", Kernel::kLinear, 1, [&](size_t row, std::span<const float> dots, double*) {
    for (size_t i = 0; i < dots.size(); ++i) {
      data[row * columns + i] = dots[i] + (intercepts.empty() ? 0 : intercepts[i % intercepts.size()]);
    }
  });
  return scores;
}

int64_t first_largest(std::span<const double> scores) {
  return std::max_element(scores.begin(), scores.end()) - scores.begin();
}

// Linear models.

// Two classes may share one vector.
Dim linear_vectors(const OpContext& ctx) {
  const Dim intercepts = float_count(ctx, "intercepts");
  return intercepts != 0 ? intercepts : class_labels(ctx).count();
}

void infer_linear_classifier(InferContext& ctx) {
  const ListAttribute labels = class_labels(ctx);
  const Dim vectors = linear_vectors(ctx), rows = infer_vectors(ctx, "coefficients", vectors);
  if (vectors != 1 || labels.count() != 2) require_length("intercepts", vectors, labels.count());
  ctx.set_output(0, labels.dtype(), {rows});
  ctx.set_output(1, DType::kFloat32, {rows, labels.count()});
}

void classify_linearly(RunContext& ctx, std::span<const float> intercepts, bool is_binary) {
  Tensor scores = linear_scores(ctx, ctx.output_type(1).shape, intercepts);
  Tensor classes(DType::kInt64, ctx.output_type(0).shape);
  const PostTransform transform = post_transform(ctx);
  for (size_t i = 0; i < classes.count(); ++i) {
    const std::span<double> row = scores.span<double>().subspan(i * scores.size(1), scores.size(1));
    classes.data<int64_t>()[i] = is_binary ? int64_t{row[0] > 0} : first_largest(row);
    is_binary ? transform_binary(transform, true, row.data()) : transform_scores(transform, row);
  }
  set_classes(ctx, classes, scores);
}

void run_linear_classifier(RunContext& ctx) {
  classify_linearly(ctx, ctx.attr_floats("intercepts"), linear_vectors(ctx) != class_labels(ctx).count());
}

void infer_linear_regressor(InferContext& ctx) {
  const Dim targets = ctx.attr_int("targets"), intercepts = float_count(ctx, "intercepts");
  ctx.set_output(0, DType::kFloat32, {infer_vectors(ctx, "coefficients", targets), targets});
  if (intercepts != 0) require_length("intercepts", intercepts, targets);
}

void run_linear_regressor(RunContext& ctx) {
  Tensor scores = linear_scores(ctx, ctx.output_type(0).shape, ctx.attr_floats("intercepts"));
  const PostTransform transform = post_transform(ctx);
  for (size_t i = 0; i < scores.count(); i += scores.size(1)) {
    transform_scores(transform, scores.span<double>().subspan(i, scores.size(1)));
  }
  ctx.set_output(0, convert_fast(scores, DType::kFloat32));
}

// Support vector machines. One without support vectors is a linear model.

Kernel kernel_of(const OpContext& ctx) {
  if (float_count(ctx, "kernel_params") != 0) require_length("kernel_params", float_count(ctx, "kernel_params"), 3);
  return static_cast<Kernel>(ctx.attr_choice("kernel_type", "LINEAR POLY RBF SIGMOID"));
}

double weighted_sum(const float* weights, const float* values, size_t first, size_t last) {
  double sum = 0;
  for (size_t i = first; i < last; ++i) sum += static_cast<double>(weights[i]) * values[i];
  return sum;
}

void infer_svm_regressor(InferContext& ctx) {
  kernel_of(ctx);
  const Dim supports = ctx.attr_int("n_supports");
  require_length("rho", float_count(ctx, "rho"), 1);
  if (supports != 0) require_length("coefficients", float_count(ctx, "coefficients"), supports);
  const Dim rows =
      supports != 0 ? infer_vectors(ctx, "support_vectors", supports) : infer_vectors(ctx, "coefficients", 1);
  ctx.set_output(0, DType::kFloat32, {rows, 1});
}

// post_transform has no effect here in onnxruntime or in ONNX's reference.
void run_svm_regressor(RunContext& ctx) {
  const bool is_linear = ctx.attr_int("n_supports") == 0, one_class = ctx.attr_flag("one_class");
  const float rho = ctx.attr_floats("rho")[0];
  const float* coefficients = ctx.attr_floats("coefficients").data();
  auto* y = ctx.output(0).data<float>();
  for_each_row(ctx, is_linear ? "coefficients" : "support_vectors", is_linear ? Kernel::kLinear : kernel_of(ctx), 1,
               [&](size_t row, std::span<const float> values, double*) {
                 const double sum =
                     rho + (is_linear ? values[0] : weighted_sum(coefficients, values.data(), 0, values.size()));
                 y[row] = static_cast<float>(!one_class ? sum : sum > 0 ? 1 : -1);
               });
}

Dim support_count(const OpContext& ctx) {
  Dim total = 0;
  for (const int64_t count : ctx.attr_ints("vectors_per_class")) {
    if (count < 0) reject("vectors_per_class holds {}", count);
    total = checked_add(total, count);
  }
  return total;
}

void infer_svm_classifier(InferContext& ctx) {
  kernel_of(ctx);
  const ListAttribute labels = class_labels(ctx);
  const Dim classes = labels.count(), pairs = checked_mul(classes, classes - 1) / 2, supports = support_count(ctx);
  const Dim rows =
      supports != 0 ? infer_vectors(ctx, "support_vectors", supports) : infer_vectors(ctx, "coefficients", classes);
  const Dim calibrated = float_count(ctx, "prob_a");
  if (float_count(ctx, "rho") == 0 || classes < 2) reject("expected rho, and at least two classes");
  if (supports != 0) {
    require_length("vectors_per_class", ctx.attr_ints("vectors_per_class").size(), classes);
    require_length("coefficients", float_count(ctx, "coefficients"), checked_mul(classes - 1, supports));
    require_length("rho", float_count(ctx, "rho"), pairs);
    require_length("prob_b", float_count(ctx, "prob_b"), calibrated);
    if (calibrated != 0) require_length("prob_a", calibrated, pairs);
  }
  ctx.set_output(0, labels.dtype(), {rows});
  ctx.set_output(1, DType::kFloat32, {rows, supports != 0 && calibrated == 0 && classes > 2 ? pairs : classes});
}

// Class probabilities p from r[i][j], the chance that class i beats class j, by the second method of Wu, Lin and Weng
// (2004): coordinate descent on p^T Q p. It stops where LIBSVM does, since exported models are compared with that.
void couple_pairs(size_t n, const double* r, double* p) {
  const auto q = [&](size_t i, size_t j) {
    if (i != j) return -r[i * n + j] * r[j * n + i];
    double sum = 0;
    for (size_t k = 0; k < n; ++k) sum += k != i ? r[k * n + i] * r[k * n + i] : 0;
    return sum;
  };
  const auto q_times_p = [&](size_t i) {
    double sum = 0;
    for (size_t j = 0; j < n; ++j) sum += q(i, j) * p[j];
    return sum;
  };
  std::fill_n(p, n, 1 / static_cast<double>(n));
  for (int round = 0; round < 100; ++round) {
    double objective = 0, error = 0;
    for (size_t i = 0; i < n; ++i) objective += p[i] * q_times_p(i);
    for (size_t i = 0; i < n; ++i) error = std::max(error, std::abs(q_times_p(i) - objective));
    if (error < 0.005 / static_cast<double>(n)) return;
    for (size_t i = 0; i < n; ++i) {
      const double slope = q_times_p(i), step = (objective - slope) / q(i, i), total = 1 + step;
      objective = (objective + step * (step * q(i, i) + 2 * slope)) / (total * total);
      p[i] += step;
      for (size_t j = 0; j < n; ++j) p[j] /= total;
    }
  }
}

// Each pair of classes votes. The scores are the pairs' margins, or probabilities if the model is calibrated.
void run_svm_classifier(RunContext& ctx) {
  const std::span<const float> rho = ctx.attr_floats("rho"), a = ctx.attr_floats("prob_a"),
                               b = ctx.attr_floats("prob_b");
  if (support_count(ctx) == 0) return classify_linearly(ctx, rho.first(1), false);
  const std::span<const int64_t> counts = ctx.attr_ints("vectors_per_class");
  const float* coefficients = ctx.attr_floats("coefficients").data();
  const PostTransform transform = post_transform(ctx);
  Tensor scores(DType::kFloat64, ctx.output_type(1).shape), classes(DType::kInt64, ctx.output_type(0).shape);
  const size_t n = counts.size(), columns = scores.size(1);

  const auto classify = [&](size_t row, std::span<const float> values, double* votes) {
    double* const y = scores.data<double>() + row * columns;
    double* const chances = votes + n;
    std::fill_n(votes, n, 0.0);
    for (size_t i = 0, pair = 0, first = 0; i < n; ++i) {
      const size_t last = first + static_cast<size_t>(counts[i]);
      for (size_t j = i + 1, other = last; j < n; ++j, ++pair) {
        // A class's vectors have a row of coefficients for each other class.
        const size_t other_last = other + static_cast<size_t>(counts[j]);
        const double margin = weighted_sum(coefficients + (j - 1) * values.size(), values.data(), first, last) +
                              weighted_sum(coefficients + i * values.size(), values.data(), other, other_last) +
                              rho[pair];
        other = other_last;
        ++votes[margin > 0 ? i : j];
        if (a.empty()) {
          y[pair] = margin;
        } else {
          chances[i * n + j] = std::clamp(1 / (1 + std::exp(margin * a[pair] + b[pair])), 1e-7, 1 - 1e-7);
          chances[j * n + i] = 1 - chances[i * n + j];
        }
      }
      first = last;
    }
    classes.data<int64_t>()[row] = first_largest({votes, n});
    if (!a.empty()) couple_pairs(n, chances, y);
    if (a.empty() && n == 2) return transform_binary(transform, transform != PostTransform::kNone, y);
    transform_scores(transform, {y, columns});
  };
  for_each_row(ctx, "support_vectors", kernel_of(ctx), checked_mul(n, a.empty() ? 1 : n + 1), classify);
  set_classes(ctx, classes, scores);
}

// multi_class only records how the model was trained.
constexpr OpDef kOps[] = {
    {.name = "ai.onnx.ml.LinearClassifier",
     .infer = infer_linear_classifier,
     .run = run_linear_classifier,
     .outputs = {2},
     .attributes = "classlabels_ints classlabels_strings coefficients intercepts multi_class=0 post_transform=NONE",
     .work = Work::kDense},
    {.name = "ai.onnx.ml.LinearRegressor",
     .infer = infer_linear_regressor,
     .run = run_linear_regressor,
     .attributes = "coefficients intercepts post_transform=NONE targets=1",
     .work = Work::kDense},
    {.name = "ai.onnx.ml.SVMClassifier",
     .infer = infer_svm_classifier,
     .run = run_svm_classifier,
     .outputs = {2},
     .attributes = "classlabels_ints classlabels_strings coefficients kernel_params kernel_type=LINEAR "
                   "post_transform=NONE prob_a prob_b rho support_vectors vectors_per_class",
     .work = Work::kDense},
    {.name = "ai.onnx.ml.SVMRegressor",
     .infer = infer_svm_regressor,
     .run = run_svm_regressor,
     .attributes = "coefficients kernel_params kernel_type=LINEAR n_supports=0 one_class=0 post_transform=NONE rho "
                   "support_vectors",
     .work = Work::kDense},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
