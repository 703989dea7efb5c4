#include "gpu/transfers.h"

#include <algorithm>
#include <bit>

#include "core/convert.h"
#include "gpu/kernel.h"
#include "ops/invoke.h"
#include "ops/movement/int_list.h"
#include "ops/movement/strided.h"

namespace weft::gpu {
namespace {

// Up to here, two tensors are compared by their contents, as rules make the same table of positions many times.
constexpr size_t kMostComparedBytes = 4096;

DType narrowest_exact_type(const Tensor& weight) {
  if (weight.dtype() != DType::kFloat32) return weight.dtype();
  const std::span<const uint32_t> bits = weight.span<uint32_t>();
  const auto none_has = [&](uint32_t mask) {
    return std::ranges::none_of(bits, [=](uint32_t element) { return (element & mask) != 0; });
  };
  constexpr uint32_t kBelowBfloat16 = 0xffff, kBelowFloat16 = 0x1fff;
  if (!none_has(kBelowFloat16)) return DType::kFloat32;
  if (none_has(kBelowBfloat16)) return DType::kBfloat16;
  const bool fits = convert_fast(convert_fast(weight, DType::kFloat16), DType::kFloat32).identical(weight);
  return fits ? DType::kFloat16 : DType::kFloat32;
}

kernels::GgmlMatrix matrix_of(const View& panels) {
  return {panels.ggml_type, panels.shape.size(0), panels.shape.size(1) / panels.ggml_type->block_bytes};
}

Dim word_count(const kernels::GgmlMatrix& matrix) {
  return checked_mul(kernels::panel_count(matrix.columns), matrix.panel_words());
}

}  // namespace

View Transfers::allocate(const Shape& shape, DType stored, Purpose purpose) {
  return {queue_.memory().allocate(packed_bytes(stored, shape.product()), purpose), stored, shape, shape.strides()};
}

void Transfers::copy(const View& source, const View& target) {
  if (!is_in(source.stored, kExactTypes)) fail(ErrorCode::kUnsupported, "a shader cannot copy {}", source.stored);
  const Walk walk(source.shape, {&source.strides, &target.strides});
  const bool in_quads = target.stored == DType::kFloat16;
  Kernel(queue_, in_quads ? "math copy_quads" : "copy")
      .axes("sizes", walk.sizes, 1)
      .axes("x_strides", walk.strides[0])
      .axes("y_strides", walk.strides[1])
      .count("count", source.shape.product())
      .input("x", source)
      .output("y", target, in_quads ? Access::kQuads : Access::kElements)
      .dispatch_threads(source.shape.product() / (in_quads ? 4 : 1));
}

View Transfers::dense(const View& view) {
  if (view.is_dense()) return view;
  const View target = allocate(view.shape);
  copy(view, target);
  return target;
}

void Transfers::fill(const Allocation& memory, std::span<const std::byte> bytes) {
  memory.for_each_piece(0, bytes,
                        [&](BufferId id, size_t, std::span<const std::byte> part) { queue_.write(id, part); });
}

View Transfers::write(const Tensor& tensor, Purpose purpose) {
  const Shape& shape = tensor.shape();
  const int64_t size = packed_bytes(tensor.dtype(), shape.product());
  const int64_t bits = shape.product() * static_cast<int64_t>(bits_of(tensor.dtype()));
  Memory& memory = queue_.memory();
  const View view = {
      purpose == Purpose::kWeight ? memory.allocate_weight(bits, shape.dim(0)) : memory.allocate(size, purpose),
      tensor.dtype(), shape, shape.strides()};
  Tensor bytes = tensor;
  if (bits_of(tensor.dtype()) < 8) {
    bytes = Tensor(DType::kUint8, {size});
    pack_elements(tensor, bytes.data());
  }
  fill(*view.memory, {bytes.data(), bytes.bytes()});
  return view;
}

View Transfers::upload(const Tensor& tensor) {
  for (const Copies& copies : copies_) {
    const Tensor& known = copies.in_engine;
    if (known.dtype() != tensor.dtype() || known.shape() != tensor.shape()) continue;
    const View& view = *view_of(copies.on_device);
    if (view.stored != tensor.dtype() || !view.is_dense() || view.ggml_type != nullptr) continue;
    if (known.data() == tensor.data() || (tensor.bytes() <= kMostComparedBytes && known.identical(tensor))) return view;
  }
  const View view = write(tensor, Purpose::kUpload);
  copies_.push_back({value_of(view, tensor.dtype()), tensor});
  return view;
}

View Transfers::upload_weight(const Tensor& weight, const Shape& order) {
  Shape undo = order;
  for (size_t axis = 0; axis < order.rank(); ++axis) undo[to_size(order[axis])] = static_cast<Dim>(axis);
  return write(permute(convert_fast(weight, narrowest_exact_type(weight)), order), Purpose::kWeight).permuted(undo);
}

View Transfers::upload_weight(const GgmlWeights& weights, const Shape& shape) {
  const kernels::GgmlMatrix& matrix = weights.matrix();
  const std::span<const std::byte> bytes = std::as_bytes(std::span(matrix.words, to_size(word_count(matrix))));
  const Dim rows = round_up<Dim>(shape[0], kernels::kPanelColumns);
  const View view = {.memory = queue_.memory().allocate_weight(8 * static_cast<int64_t>(bytes.size()), rows),
                     .stored = DType::kUint32,
                     .shape = shape,
                     .strides = shape,
                     .ggml_type = matrix.type};
  fill(*view.memory, bytes);
  return view;
}

// A weight, or a type that no shader writes, comes bit for bit with all that lies between its elements.
void Transfers::start_reading(const Value& value) {
  View source = *view_of(value);
  if (source.stored == DType::kFloat32 && !source.memory->is_weight) source = dense(source);
  Dim first = source.offset, last = source.offset;
  for (size_t axis = 0; axis < source.rank(); ++axis) {
    (source.strides[axis] < 0 ? first : last) += (source.shape[axis] - 1) * source.strides[axis];
  }
  if (source.ggml_type != nullptr) last = word_count(matrix_of(source)) - 1;
  const Dim per_word = std::max<Dim>(32 / static_cast<Dim>(bits_of(source.stored)), 1);
  first -= first % per_word;
  Tensor elements(source.stored, {round_up(last + 1 - first, per_word)});
  copies_.push_back({.on_device = value, .source = source, .elements = elements, .first = first});
  queue_.submit();
  const std::span target(elements.data(), to_size(packed_bytes(source.stored, elements.shape()[0])));
  source.memory->for_each_piece(
      packed_bytes(source.stored, first), target,
      [&](BufferId id, size_t offset, std::span<std::byte> part) { queue_.memory().host().read(id, offset, part); });
}

const Transfers::Copies* Transfers::find(const Value& value) const {
  for (const Copies& copies : copies_) {
    if (copies.on_device.device_data() == value.device_data()) return &copies;
  }
  return nullptr;
}

bool Transfers::find_fetched(Value& value) const {
  const Copies* copies = find(value);
  if (copies == nullptr || !copies->in_engine) return false;
  value = copies->in_engine;
  return true;
}

bool Transfers::fetch(Value& value) {
  if (value.device_data() == nullptr) return true;
  if (value.shape().product() == 0) {
    value = Tensor(value.type().dtype, value.shape());
    return true;
  }
  if (find(value) == nullptr) start_reading(value);
  return find_fetched(value);
}

void Transfers::receive() {
  // What only this list still holds is of no more use.
  std::erase_if(copies_, [](const Copies& copies) { return copies.in_engine.buffer().unique(); });
  for (Copies& copies : copies_) {
    if (!copies.source) continue;
    const View source = std::exchange(copies.source, {});
    Tensor elements = std::move(copies.elements);
    if (source.ggml_type != nullptr) {
      kernels::GgmlMatrix matrix = matrix_of(source);
      matrix.words = elements.data<uint32_t>();
      copies.in_engine = Tensor(DType::kUint8, source.shape);
      kernels::unpack_ggml(matrix, copies.in_engine.data<uint8_t>());
      continue;
    }
    unpack_elements_in_place(elements);
    const size_t start = to_size(source.offset - copies.first);
    const Tensor stored = read_box(elements, start, source.shape.dims(), source.strides.dims(), source.shape);
    copies.in_engine = convert_fast(stored, copies.on_device.type().dtype);
  }
}

void Transfers::clear() { copies_.clear(); }

void Transfers::hand_over(Value& value) {
  const DType dtype = value.type().dtype;
  if (value.kind() != ValueKind::kTensor || dtype == DType::kString) {
    fail(ErrorCode::kInvalidInput, "resident: a {} cannot stay on the device", value.type());
  }
  if (value.device_data() == nullptr) {
    value = value_of(write(value.tensor(), Purpose::kUpload), dtype);
    return;
  }
  const View source = *view_of(value);
  if (source.shape.product() == 0 || (source.stored == dtype && source.offset == 0 && source.is_dense())) return;
  const View target = allocate(source.shape, dtype);
  const Dim words = ceil_div<Dim>(packed_bytes(dtype, source.shape.product()), 4);
  const Walk walk(source.shape, {&source.strides});
  Kernel(queue_, "math pack")
      .constant("ELEMENT_BITS", static_cast<Dim>(bits_of(dtype)))
      .flag("IS_FLOAT", is_in(dtype, kRealTypes))
      .flag("IS_BFLOAT", dtype == DType::kBfloat16)
      .axes("sizes", walk.sizes, 1)
      .axes("x_strides", walk.strides[0])
      .count("count", source.shape.product())
      .count("words", words)
      .input("x", source)
      .output("y", target, Access::kWords)
      .dispatch_threads(words);
  value = value_of(target, dtype);
}

}  // namespace weft::gpu
