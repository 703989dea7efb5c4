#include "ops/elementwise/chain.h"

#include <string>
#include <vector>

#include "ops/elementwise/elementwise.h"

namespace weft {
namespace {

constexpr size_t kBlock = 512;
constexpr size_t kSlots = kMaxChainInputs + kMaxChainSteps;

// For each step, "codes" has its two operands, its Unary::Kind and its Activation::Kind, and "parameters" its alpha
// and beta.
constexpr size_t kCodesPerStep = 4;

struct Program {
  struct Step {
    kernels::RunLoop* binary;
    kernels::Unary unary;
    size_t left, right;
  };
  Step steps[kMaxChainSteps];
  size_t step_count, input_count, cost;
};

// A file could name this operator too, so nothing is taken on trust.
Program decode(const OpContext& ctx, size_t input_count) {
  const std::span<const std::string> names = ctx.attr_strings("binary");
  const std::span<const int64_t> codes = ctx.attr_ints("codes");
  const std::span<const float> parameters = ctx.attr_floats("parameters");
  Program program = {.step_count = names.size(), .input_count = input_count, .cost = 0};
  if (names.empty() || names.size() > kMaxChainSteps || codes.size() != kCodesPerStep * names.size() ||
      parameters.size() != 2 * names.size()) {
    reject("its attributes do not describe 1 to {} steps", kMaxChainSteps);
  }
  for (size_t s = 0; s < names.size(); ++s) {
    const int64_t* code = &codes[kCodesPerStep * s];
    Program::Step& step = program.steps[s];
    step = {names[s].empty() ? nullptr : binary_kernel(names[s]),
            {static_cast<kernels::Unary::Kind>(code[2]),
             {static_cast<kernels::Activation::Kind>(code[3]), parameters[2 * s], parameters[2 * s + 1]}},
            static_cast<size_t>(code[0]),
            static_cast<size_t>(code[1])};
    const auto is_set = [&](size_t slot) { return slot < input_count || slot - kMaxChainInputs < s; };
    if (!is_set(step.left) || !is_set(step.right) || (step.binary == nullptr && !names[s].empty()) ||
        step.unary.kind > kernels::Unary::Kind::kCelu ||
        step.unary.activation.kind > kernels::Activation::Kind::kGeluTanh) {
      reject("step {} is not valid", s);
    }
    program.cost += kernels::cost_of(step.unary);
  }
  return program;
}

void run_program(const kernels::Run& run) {
  const auto& program = *static_cast<const Program*>(run.parameters);
  alignas(64) float results[kMaxChainSteps][kBlock];
  const float* slots[kSlots];
  kernels::Run part;
  for (size_t start = 0; start < run.count; start += kBlock) {
    const size_t count = run.count - start < kBlock ? run.count - start : kBlock;
    for (size_t i = 0; i < program.input_count; ++i) slots[i] = run.input<float>(i) + start * run.step(i);
    uint32_t repeated = run.repeated;
    for (size_t s = 0; s < program.step_count; ++s) {
      const Program::Step& step = program.steps[s];
      float* result = s + 1 == program.step_count ? static_cast<float*>(run.output) + start : results[s];
      part.repeated = (repeated >> step.left & 1) | (repeated >> step.right & 1) << 1;
      // A function of repeated elements is itself one.
      const bool repeats = part.repeated == 0b11;
      part.count = repeats ? 1 : count;
      if (step.binary != nullptr) {
        part.inputs[0] = slots[step.left];
        part.inputs[1] = slots[step.right];
        part.output = result;
        step.binary(part);
      } else {
        kernels::apply_unary(step.unary, slots[step.left], result, part.count);
      }
      slots[kMaxChainInputs + s] = result;
      if (repeats) repeated |= 1U << (kMaxChainInputs + s);
    }
  }
}

void infer_chain(InferContext& ctx) {
  ctx.require_same_type(0, ctx.input_count(), types(DType::kFloat32));
  ctx.set_output(0, DType::kFloat32, broadcast_inputs(ctx));
}

void run_chain(RunContext& ctx) {
  const Program program = decode(ctx, ctx.input_count());
  const Tensor* inputs[kMaxChainInputs];
  for (size_t i = 0; i < ctx.input_count(); ++i) inputs[i] = &ctx.input(i);
  map_tensors(run_program, {inputs, ctx.input_count()}, ctx.output(0), program.cost, &program);
}

constexpr OpDef kOps[] = {
    {.name = "weft.Elementwise",
     .infer = infer_chain,
     .run = run_chain,
     .inputs = {1, kMaxChainInputs},
     .attributes = "binary codes parameters",
     .traits = kElementwise,
     .in_place = (1 << kMaxChainInputs) - 1},
};
const OpRegistration kRegistered(kOps);

}  // namespace

std::vector<ChainStep> chain_steps(const Attributes& attributes) {
  const OpContext ctx(kOps[0], attributes);
  const Program program = decode(ctx, kMaxChainInputs);
  std::vector<ChainStep> steps;
  for (const std::string& name : ctx.attr_strings("binary")) {
    const Program::Step& step = program.steps[steps.size()];
    steps.push_back({name, step.unary, {step.left, step.right}});
  }
  return steps;
}

Attributes chain_attributes(std::span<const ChainStep> steps) {
  std::vector<std::string> names(steps.size());
  int64_t codes[kMaxChainSteps * kCodesPerStep];
  float parameters[kMaxChainSteps * 2];
  for (size_t s = 0; s < steps.size(); ++s) {
    const auto& [binary, unary, operands] = steps[s];
    names[s] = binary;
    int64_t* code = codes + kCodesPerStep * s;
    code[0] = static_cast<int64_t>(operands[0]);
    code[1] = static_cast<int64_t>(operands[binary.empty() ? 0 : 1]);
    code[2] = static_cast<int64_t>(unary.kind);
    code[3] = static_cast<int64_t>(unary.activation.kind);
    parameters[2 * s] = unary.activation.alpha;
    parameters[2 * s + 1] = unary.activation.beta;
  }
  return Attributes()
      .set(Attribute::of_strings("binary", std::move(names)))
      .set_ints("codes", {codes, kCodesPerStep * steps.size()})
      .set(Attribute::of_floats("parameters", {parameters, 2 * steps.size()}));
}

}  // namespace weft
