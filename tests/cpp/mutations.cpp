#include "mutations.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "core/convert.h"
#include "ops/op.h"

namespace weft::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kOddFloats[] = {0,     -1,     0.5F,  1,         2,          1e-30F,
                                1e10F, -1e10F, 3e38F, kInfinity, -kInfinity, std::numeric_limits<float>::quiet_NaN()};
constexpr const char* kWords[] = {"",
                                  "NOTSET",
                                  "SAME_UPPER",
                                  "SAME_LOWER",
                                  "VALID",
                                  "constant",
                                  "reflect",
                                  "edge",
                                  "wrap",
                                  "nearest",
                                  "linear",
                                  "cubic",
                                  "none",
                                  "add",
                                  "max",
                                  "mean",
                                  "reverse",
                                  "bidirectional",
                                  "floor",
                                  "border",
                                  "align_corners",
                                  "not_larger",
                                  "tf_crop_and_resize",
                                  "ii->i",
                                  "...,...",
                                  "i,j->ijk"};
constexpr DType kDTypes[] = {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBfloat16, DType::kInt8,
                             DType::kUint8,   DType::kInt16,   DType::kInt32,   DType::kUint32,   DType::kInt64,
                             DType::kUint64,  DType::kBool,    DType::kString,  DType::kInt4,     DType::kFloat8E5M2};

int64_t odd_integer(Dice& dice) { return dice.one_in(3) ? dice.pick(kExtremes) : dice.between(-3, 6); }
Dim odd_size(Dice& dice) { return dice.pick<Dim>({0, 0, 0, 1, 1, 2, 3, 4, 5, 8, 17}); }

// Repeats the elements to fill another shape.
Tensor refilled(const Tensor& tensor, const Shape& shape) {
  Tensor result = Tensor::zeros(tensor.dtype(), shape);
  for (size_t at = 0; tensor.count() > 0 && at < result.bytes(); at += tensor.bytes()) {
    std::memcpy(result.data() + at, tensor.data(), std::min(tensor.bytes(), result.bytes() - at));
  }
  result.own_strings();
  return result;
}

Tensor retyped(const Tensor& tensor, DType dtype) {
  if (dtype != DType::kString && tensor.dtype() != DType::kString) return convert(tensor, dtype);
  return dtype == DType::kString
             ? refilled(Tensor::from_strings({2}, std::vector<std::string>{"1", "a b"}), tensor.shape())
             : Tensor::zeros(dtype, tensor.shape());
}

class Mutator {
 public:
  Mutator(NodeCase& subject, Dice& dice) : graph_(subject.graph), feeds_(subject.feeds), dice_(dice) {
    for (size_t i = 0; i < feeds_.size(); ++i) {
      if (feeds_[i].kind() == ValueKind::kTensor) tensors_.push_back(&feeds_[i].tensor());
    }
    if (!tensors_.empty()) tensor_ = dice.pick(tensors_);
    id_ = dice.pick(graph_.node_ids());
    node_ = graph_.node(id_);
  }

  std::string mutate() {
    using Change = std::string (Mutator::*)();
    if (tensor_ != nullptr && !dice_.one_in(3)) {
      return (this->*dice_.pick<Change>({&Mutator::resize_everywhere, &Mutator::resize_everywhere, &Mutator::reshape,
                                         &Mutator::reshape, &Mutator::retype, &Mutator::overwrite, &Mutator::overwrite,
                                         &Mutator::convolve_first}))();
    }
    const std::string change =
        (this->*dice_.pick<Change>({&Mutator::change_attribute, &Mutator::change_attribute, &Mutator::change_attribute,
                                    &Mutator::change_attribute, &Mutator::rewire, &Mutator::change_outputs}))();
    graph_.replace_node(id_, node_);
    return change.empty() ? change : format("{}: {}", node_.op, change);
  }

 private:
  // Sizes that were equal stay so, which tends to keep the case valid.
  std::string resize_everywhere() {
    if (tensor_->rank() == 0) return {};
    const Dim from = dice_.pick(tensor_->shape());
    const Dim to = odd_size(dice_);
    const int64_t only_axis = dice_.one_in(3) ? dice_.between(-2, 1) : kMaxRank;
    for (Tensor* tensor : tensors_) {
      Shape shape = tensor->shape();
      const auto rank = static_cast<int64_t>(shape.rank());
      for (int64_t axis = 0; axis < rank; ++axis) {
        if (shape[axis] == from && (only_axis == kMaxRank || only_axis == axis || only_axis == axis - rank))
          shape[axis] = to;
      }
      *tensor = refilled(*tensor, shape);
    }
    return format("sizes of {} become {}", from, to);
  }

  std::string reshape() {
    Shape shape = tensor_->shape();
    const size_t kind = shape.rank() == 0 ? 0 : dice_.below(8);
    if (kind == 0) {
      shape.insert(dice_.below(shape.rank() + 1), dice_.between(1, 2));
    } else if (kind == 1) {
      shape.erase(dice_.below(shape.rank()));
    } else if (kind == 2) {
      shape = Shape::filled(dice_.pick<size_t>({0, 1, kMaxRank}), 1);
    } else {
      shape[dice_.below(shape.rank())] = odd_size(dice_);
    }
    *tensor_ = refilled(*tensor_, shape);
    return format("a feed becomes {}", shape);
  }

  std::string retype() {
    const DType from = tensor_->dtype();
    const DType to = dice_.pick(kDTypes);
    const bool all = !dice_.one_in(3);
    for (Tensor* tensor : tensors_) {
      if (tensor == tensor_ || (all && tensor->dtype() == from)) *tensor = retyped(*tensor, to);
    }
    return format("{} becomes {}", from, to);
  }

  std::string overwrite() {
    if (tensor_->count() == 0 || tensor_->dtype() == DType::kString) return {};
    *tensor_ = tensor_->clone();
    const bool real = is_in(tensor_->dtype(), kFloatTypes);
    const Tensor value = real ? Tensor::scalar(DType::kFloat32, dice_.pick(kOddFloats))
                              : Tensor::from_ints(Shape{odd_integer(dice_)}.dims());
    const Tensor element = convert(value, tensor_->dtype());
    const bool all = dice_.one_in(4);
    const size_t at = dice_.below(tensor_->count());
    if (all) *tensor_ = refilled(element, tensor_->shape());
    std::memcpy(tensor_->data() + at * element.bytes(), element.data(), element.bytes());
    return format("{} of {} becomes {}", all ? "all" : format("element {}", at), Value(*tensor_).type(),
                  real ? format("{}", value.real_at(0)) : format("{}", value.int_at(0)));
  }

  // A convolution that copies its input draws the case into the channels-last pass.
  std::string convolve_first() {
    const Tensor* feed = tensors_[0];
    if (graph_.inputs().empty() || feeds_[0].kind() != ValueKind::kTensor || feed->dtype() != DType::kFloat32 ||
        feed->rank() < 3)
      return {};
    Shape shape = Shape::filled(feed->rank(), 1);
    shape[0] = feed->shape()[1];
    const ValueId input = graph_.inputs()[0].value;
    const ValueId copy = graph_.add_value();
    graph_.replace_uses(input, copy);
    graph_.add_node({.op = "Conv",
                     .inputs = {input, graph_.add_constant(refilled(Tensor::scalar(DType::kFloat32, 1), shape))},
                     .outputs = {copy},
                     .attributes = Attributes().set_int("group", shape[0])});
    return "a Conv comes first";
  }

  template <class T>
  void change_list(std::vector<T>& list, const T& value) {
    const size_t kind = list.empty() ? 0 : dice_.below(8);
    if (kind == 0) list.push_back(value);
    if (kind == 1) list.pop_back();
    if (kind == 2) std::fill(list.begin(), list.end(), value);
    if (kind > 2) list[dice_.below(list.size())] = value;
  }

  // One that the operator has, whether or not the node gives it.
  std::string draw_attribute(const OpDef& op) {
    std::vector<std::string> names;
    for (std::string_view rest = op.attributes; !rest.empty();) {
      const std::string_view word = rest.substr(0, rest.find(' '));
      names.emplace_back(word.substr(0, word.find('=')));
      rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    }
    for (const Attribute& attribute : node_.attributes) names.push_back(attribute.name());
    return names.empty() ? std::string() : dice_.pick(names);
  }

  std::string change_attribute() {
    const OpDef& op = require_op(node_.op);
    const std::string name = draw_attribute(op);
    if (name.empty()) return {};
    if (node_.attributes.has(name) && dice_.one_in(8)) {
      node_.attributes.erase(name);
      return format("no {}", name);
    }
    const Attribute* found = find_attribute(op, node_.attributes, name);
    const Attribute guess = name.ends_with('s') ? Attribute::of_ints(name, Shape::filled(dice_.below(5), 1).dims())
                                                : Attribute::of_int(name, 0);
    const Attribute old = found != nullptr ? *found : guess;
    const int64_t integer = odd_integer(dice_);
    const float real = dice_.pick(kOddFloats);
    const std::string word = dice_.pick(kWords);
    switch (old.kind()) {
      case AttributeKind::kInt: node_.attributes.set_int(name, integer); return format("{}={}", name, integer);
      case AttributeKind::kFloat: node_.attributes.set_float(name, real); return format("{}={}", name, real);
      case AttributeKind::kString: node_.attributes.set_string(name, word); return format("{}=\"{}\"", name, word);
      case AttributeKind::kInts: {
        std::vector<int64_t> list(old.as_ints().begin(), old.as_ints().end());
        change_list(list, integer);
        node_.attributes.set_ints(name, list);
        return format("{}={}", name, list);
      }
      case AttributeKind::kFloats: {
        std::vector<float> list(old.as_floats().begin(), old.as_floats().end());
        change_list(list, real);
        node_.attributes.set(Attribute::of_floats(name, list));
        return format("{} has {} floats, with {}", name, list.size(), real);
      }
      case AttributeKind::kStrings: {
        std::vector<std::string> list(old.as_strings().begin(), old.as_strings().end());
        change_list(list, word);
        node_.attributes.set(Attribute::of_strings(name, list));
        return format("{} has {} strings, with \"{}\"", name, list.size(), word);
      }
      case AttributeKind::kTensor: {
        const Tensor tensor = dice_.one_in(2) ? retyped(old.as_tensor(), dice_.pick(kDTypes))
                                              : refilled(old.as_tensor(), {odd_size(dice_)});
        node_.attributes.set(Attribute::of_tensor(name, tensor));
        return format("{} is {}", name, Value(tensor).type());
      }
      case AttributeKind::kGraph: {
        NodeCase body = {old.as_graph()};
        const std::string change = testing::mutate(body, dice_);
        node_.attributes.set(Attribute::of_graph(name, std::make_shared<Graph>(std::move(body.graph))));
        return change;
      }
      default: return {};
    }
  }

  std::string rewire() {
    const size_t index = dice_.below(node_.inputs.size() + 1);
    node_.inputs.resize(std::max(node_.inputs.size(), index + 1), kNoId);
    node_.inputs[index] = graph_.inputs().empty() || dice_.one_in(2) ? kNoId : dice_.pick(graph_.inputs()).value;
    return format("input {} is {}", index,
                  node_.inputs[index] == kNoId ? "omitted" : graph_.value(node_.inputs[index]).name);
  }

  std::string change_outputs() {
    std::vector<Port> ports = graph_.outputs();
    if (node_.outputs.size() < 2 || dice_.one_in(3)) {
      node_.outputs.push_back(graph_.add_value());
      add_output(graph_, node_.outputs.back(), format("extra{}", node_.outputs.back()));
      return "one more output";
    }
    const size_t index = dice_.below(node_.outputs.size());
    const ValueId dropped = node_.outputs[index];
    if (dropped == kNoId || !graph_.value(dropped).consumers.empty()) return {};
    node_.outputs[index] = kNoId;
    if (node_.outputs.back() == kNoId) node_.outputs.pop_back();
    std::erase_if(ports, [&](const Port& port) { return port.value == dropped; });
    graph_.set_outputs(std::move(ports));
    return format("no output {}", index);
  }

  Graph& graph_;
  std::vector<Value>& feeds_;
  Dice& dice_;
  std::vector<Tensor*> tensors_;
  Tensor* tensor_ = nullptr;
  NodeId id_;
  Node node_;
};

}  // namespace

std::string mutate(NodeCase& subject, Dice& dice) {
  return subject.graph.node_ids().empty() ? std::string() : Mutator(subject, dice).mutate();
}

}  // namespace weft::testing
