#include "core/shape.h"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "core/checked.h"
#include "core/error.h"

namespace weft {
namespace {

// Symbols below this index have names.
constexpr int64_t kNamedSymbols = int64_t{1} << 31;

struct SymbolTable {
  std::unordered_map<std::string, int32_t> indices;
  std::vector<const std::string*> names;
};

SymbolTable& symbol_table() {
  static SymbolTable table;
  return table;
}

Dim symbol_at(int64_t index) { return kUnknownDim - 1 - index; }

void require_rank_within_limit(size_t rank) {
  if (rank > kMaxRank) fail(ErrorCode::kLimit, "a rank of {} is above the limit of {}", rank, kMaxRank);
}

}  // namespace

Dim add_dims(Dim a, Dim b) {
  if (a == 0 || b == 0) return a == 0 ? b : a;
  return is_known(a) && is_known(b) ? checked_add(a, b) : kUnknownDim;
}

Dim mul_dims(Dim a, Dim b) {
  if (is_known(a) && is_known(b)) return checked_mul(a, b);
  if (a == 0 || b == 0) return 0;
  if (a == 1 || b == 1) return a == 1 ? b : a;
  return kUnknownDim;
}

Dim named_symbol(std::string_view name) {
  SymbolTable& table = symbol_table();
  const size_t next = table.indices.size();
  // Grown first, so that a failed allocation leaves no index without its name.
  table.names.resize(next + 1);
  const auto [entry, added] = table.indices.try_emplace(std::string(name), static_cast<int32_t>(next));
  if (added) table.names[next] = &entry->first;
  return symbol_at(entry->second);
}

Dim fresh_symbol() {
  static int64_t made = 0;
  return symbol_at(kNamedSymbols + made++ % (kSymbolCount - kNamedSymbols));
}

std::string_view symbol_name(Dim dim) {
  if (!is_symbol(dim)) return {};
  const auto& [indices, names] = symbol_table();
  const int64_t index = kUnknownDim - 1 - dim;
  return index < std::ssize(indices) ? std::string_view(*names[static_cast<size_t>(index)]) : std::string_view();
}

Shape::Shape(std::initializer_list<Dim> dims) { append({dims.begin(), dims.size()}); }

Shape::Shape(std::span<const Dim> dims) { append(dims); }

Shape Shape::filled(size_t rank, Dim dim) {
  require_rank_within_limit(rank);
  Shape shape;
  while (shape.rank_ < rank) shape.dims_[shape.rank_++] = dim;
  return shape;
}

Shape Shape::unknown_rank() {
  Shape shape;
  shape.has_rank_ = false;
  return shape;
}

bool Shape::is_static() const { return has_rank_ && std::all_of(begin(), end(), is_known); }

Dim Shape::dim(int64_t axis) const {
  if (axis < 0) axis += rank_;
  return axis >= 0 && axis < rank_ ? dims_[axis] : kUnknownDim;
}

void Shape::push_back(Dim dim) {
  require_rank_within_limit(rank_ + 1);
  dims_[rank_++] = dim;
}

void Shape::append(std::span<const Dim> dims) {
  require_rank_within_limit(rank_ + dims.size());
  for (const Dim dim : dims) dims_[rank_++] = dim;
}

void Shape::insert(size_t axis, Dim dim) {
  push_back(dim);
  for (size_t i = rank_ - 1; i > axis; --i) std::swap(dims_[i], dims_[i - 1]);
}

void Shape::erase(size_t axis) {
  for (size_t i = axis + 1; i < rank_; ++i) dims_[i - 1] = dims_[i];
  --rank_;
}

Shape Shape::slice(size_t first, size_t last) const {
  Shape part;
  part.has_rank_ = has_rank_;
  for (size_t i = first; i < last && i < rank_; ++i) part.dims_[part.rank_++] = dims_[i];
  return part;
}

Dim Shape::product(size_t first, size_t last) const {
  if (!has_rank_) return kUnknownDim;
  Dim result = 1;
  for (size_t i = first; i < last && i < rank_; ++i) result = mul_dims(result, dims_[i]);
  return result;
}

Shape Shape::strides() const {
  Shape result = *this;
  Dim stride = 1;
  for (size_t i = rank_; i-- > 0;) {
    result[i] = stride;
    stride = checked_mul(stride, dims_[i]);
  }
  return result;
}

bool Shape::operator==(const Shape& other) const {
  if (has_rank_ != other.has_rank_ || rank_ != other.rank_) return false;
  for (size_t i = 0; i < rank_; ++i) {
    if (dims_[i] != other.dims_[i]) return false;
  }
  return true;
}

bool shapes_conflict(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return false;
  return a.rank() != b.rank() ||
         !std::equal(a.begin(), a.end(), b.begin(), [](Dim x, Dim y) { return !dims_conflict(x, y); });
}

bool shapes_equal(const Shape& a, const Shape& b) {
  return a.has_rank() && b.has_rank() && a.rank() == b.rank() && std::equal(a.begin(), a.end(), b.begin(), dims_equal);
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::unknown_rank();
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape result = a.rank() < b.rank() ? b : a;
  Dim* dim = result.end() - shorter.rank();
  for (const Dim other : shorter) {
    if (*dim == 1) {
      *dim = other;
    } else if (other != 1 && other != *dim) {
      if (dims_conflict(*dim, other)) fail(ErrorCode::kOperatorFailed, "cannot broadcast {} with {}", a, b);
      // Of two different symbols, either may turn out to be 1.
      if (!is_known(*dim)) *dim = is_known(other) ? other : kUnknownDim;
    }
    ++dim;
  }
  return result;
}

Shape broadcast_strides(const Shape& shape, const Shape& target) {
  Shape result = Shape::filled(target.rank(), 0);
  Dim stride = 1;
  for (size_t back = 1; back <= shape.rank() && back <= target.rank(); ++back) {
    const Dim dim = shape[shape.rank() - back];
    if (dim != 1) result[target.rank() - back] = stride;
    stride = checked_mul(stride, dim);
  }
  return result;
}

size_t resolve_axis(int64_t axis, size_t rank) {
  const auto signed_rank = static_cast<int64_t>(rank);
  if (axis < -signed_rank || axis >= signed_rank) {
    fail(ErrorCode::kOperatorFailed, "axis {} is out of range for rank {}", axis, rank);
  }
  return static_cast<size_t>(axis < 0 ? axis + signed_rank : axis);
}

AxisSplit split_at_axis(const Shape& shape, size_t axis) {
  return {shape.count(0, axis), static_cast<size_t>(shape[axis]), shape.count(axis + 1)};
}

bool next_index(Shape& index, const Shape& shape) {
  for (size_t i = shape.rank(); i-- > 0;) {
    if (++index[i] < shape[i]) return true;
    index[i] = 0;
  }
  return false;
}

void append_to(std::string& out, const Shape& shape) {
  out += shape.has_rank() ? "[" : "[...";
  for (size_t i = 0; i < shape.rank(); ++i) {
    if (i > 0) out += ", ";
    const std::string_view name = symbol_name(shape[i]);
    out += is_known(shape[i]) ? std::to_string(shape[i]) : std::string(name.empty() ? "?" : name);
  }
  out += ']';
}

}  // namespace weft
