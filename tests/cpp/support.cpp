#include "support.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/convert.h"

namespace {

size_t most_malloc_bytes = 0;  // Zero for no limit.
uint8_t malloc_filler = 0;
weft::testing::FailingAllocations* failing = nullptr;

}  // namespace

// The tests are linked with --wrap=malloc.
extern "C" void* __real_malloc(size_t bytes);
extern "C" void* __wrap_malloc(size_t bytes) {
  if (weft::testing::FailingAllocations::fails_now()) return nullptr;
  if (most_malloc_bytes == 0) return __real_malloc(bytes);
  void* memory = bytes > most_malloc_bytes ? nullptr : __real_malloc(bytes);
  return memory == nullptr ? nullptr : std::memset(memory, malloc_filler, bytes);
}

namespace weft::testing {
namespace {

// Below this an element counts as this large, since a result near zero is often a difference of larger numbers.
constexpr double kLeastMagnitude = 1e-2;
// A plain run rounds every inner value to 16 bits, so that 1 + tanh(x) is off by a unit in the last place of 1.
constexpr double kLeastHalfMagnitude = 0.25;
// A few nudges show only the order of what rounding can do.
constexpr double kMostSpreads = 4;

// For each element, how far the furthest of `nearby` is from it.
std::vector<double> spreads_of(const Tensor& wanted, std::span<const Value> nearby) {
  std::vector<double> spreads(wanted.count());
  for (const Value& value : nearby) {
    if (value.kind() != ValueKind::kTensor || value.tensor().shape() != wanted.shape()) continue;
    const Tensor other = convert(value.tensor(), DType::kFloat64);
    for (size_t i = 0; i < spreads.size(); ++i) {
      const double distance = std::fabs(other.data<double>()[i] - wanted.data<double>()[i]);
      if (std::isfinite(distance)) spreads[i] = std::max(spreads[i], distance);
    }
  }
  return spreads;
}

std::string tensor_difference(const Tensor& actual, const Tensor& expected, double tolerance,
                              std::span<const Value> nearby) {
  if (actual.identical(expected)) return {};
  if (expected.dtype() == DType::kString) return "the strings differ";
  const bool exact = !is_in(expected.dtype(), kFloatTypes | kTinyFloatTypes);
  if (expected.dtype() == DType::kFloat16) tolerance = std::max(tolerance, 0x1p-8);
  if (expected.dtype() == DType::kBfloat16) tolerance = std::max(tolerance, 0x1p-5);
  const Tensor got = convert(actual, DType::kFloat64);
  const Tensor wanted = convert(expected, DType::kFloat64);
  const double least = is_in(expected.dtype(), kHalfTypes) ? kLeastHalfMagnitude : kLeastMagnitude;
  const std::vector<double> spreads = spreads_of(wanted, nearby);
  for (size_t i = 0; i < got.count(); ++i) {
    const double a = got.data<double>()[i];
    const double b = wanted.data<double>()[i];
    const double bound = tolerance * std::max(std::fabs(b), least) + kMostSpreads * spreads[i];
    const bool close = std::isfinite(b) ? std::fabs(a - b) <= bound : a == b || (std::isnan(a) && std::isnan(b));
    if (exact ? actual.int_at(i) != expected.int_at(i) : !close) return format("element {} is {}, not {}", i, a, b);
  }
  return {};
}

}  // namespace

Tensor Dice::floats(const Shape& shape) {
  Tensor tensor(DType::kFloat32, shape);
  for (float& value : tensor.span<float>()) value = static_cast<float>(2 * uniform() - 1);
  return tensor;
}

std::string difference(const Value& actual, const Value& expected, double tolerance, std::span<const Value> nearby) {
  if (actual.kind() == ValueKind::kSequence && expected.kind() == ValueKind::kSequence) {
    if (actual.items().size() != expected.items().size()) return "the sequences differ in length";
    std::string found;
    for (size_t i = 0; i < actual.items().size() && found.empty(); ++i) {
      found = difference(actual.items()[i], expected.items()[i], tolerance);
    }
    return found;
  }
  if (actual.type() != expected.type()) return format("got {}, not {}", actual.type(), expected.type());
  if (actual.kind() == ValueKind::kMap) {
    return difference(actual.map_keys(), expected.map_keys(), 0) +
           difference(actual.map_values(), expected.map_values(), tolerance);
  }
  return actual ? tensor_difference(actual.tensor(), expected.tensor(), tolerance, nearby) : std::string();
}

ValueId add_input(Graph& graph, const std::string& name, const ValueType& declared) {
  std::vector<Port> ports = graph.inputs();
  ports.push_back({graph.add_value(name), name, declared});
  graph.set_inputs(ports);
  return ports.back().value;
}

void add_output(Graph& graph, ValueId value, const std::string& name) {
  std::vector<Port> ports = graph.outputs();
  ports.push_back({value, name});
  graph.set_outputs(std::move(ports));
}

std::shared_ptr<Session> load(const Graph& graph, const LoadOptions& options) {
  Model model = {graph};
  detach_constants(model.graph);
  return std::make_shared<Session>(std::move(model), options);
}

std::shared_ptr<Request> request_for(const std::shared_ptr<Session>& session, size_t feeds) {
  std::vector<std::string> names(feeds);
  for (size_t i = 0; i < feeds; ++i) names[i] = session->graph().inputs()[i].name;
  return std::make_shared<Request>(session, names, std::nullopt);
}

std::vector<Value> run(const std::shared_ptr<Session>& session, std::vector<Value> feeds, RunOptions options) {
  const std::shared_ptr<Request> request = request_for(session, feeds.size());
  Run run(request, std::move(feeds), std::move(options));
  run.advance();
  return run.outputs();
}

ScarceMemory::ScarceMemory(size_t most_bytes, uint8_t filler) {
  drain_pool();
  most_malloc_bytes = most_bytes;
  malloc_filler = filler;
}

ScarceMemory::~ScarceMemory() { most_malloc_bytes = 0; }

FailingAllocations::FailingAllocations(size_t first, size_t count) : first_(first), count_(count) { failing = this; }

FailingAllocations::~FailingAllocations() { failing = nullptr; }

bool FailingAllocations::fails_now() {
  if (failing == nullptr) return false;
  const size_t index = failing->made_++;
  return index >= failing->first_ && index - failing->first_ < failing->count_;
}

}  // namespace weft::testing
