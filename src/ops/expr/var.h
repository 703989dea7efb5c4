#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "core/function_ref.h"
#include "graph/graph.h"

// The language of expansions, gradient rules and upgrades. Each call adds portable operators to a graph and, unless
// that graph is still being read, infers their types at once. What no result ends up needing is never computed, so a
// caller need not avoid it.
//
// That graph is implicit (see builder_scope.h) and the types here have no destructors, which keeps a call down to a
// few bytes of the binary.
namespace weft::expr {

// A value of the graph. `Var()` is an omitted input.
class Var {
 public:
  Var() = default;
  explicit operator bool() const { return bits_ != kNoId; }
  bool operator==(const Var&) const = default;

  // What inference has proven; all unknown for an omitted input.
  const ValueType& type() const;
  DType dtype() const;
  const Shape& dims() const;
  // Throws kUnsupported if it is not known.
  int64_t rank() const;
  // An axis, which may count from the end, as an index.
  int64_t axis(int64_t axis) const;
  // The elements, if they are known now, or null.
  const Tensor* constant() const;

 private:
  friend class BuilderScope;
  int32_t bits_ = kNoId;
};

using Vars = std::vector<Var>;

// An attribute of a new node: `{"axis", 1}`, `{"alpha", 0.5F}`, `{"mode", "edge"}`, `{"perm", shape.dims()}`. It
// borrows text and lists.
class Setting {
 public:
  Setting(const char* name, int64_t value) : name_(name), kind_(AttributeKind::kInt), int_(value) {}
  Setting(const char* name, int value) : Setting(name, int64_t{value}) {}
  Setting(const char* name, DType value) : Setting(name, static_cast<int64_t>(value)) {}
  Setting(const char* name, float value) : name_(name), kind_(AttributeKind::kFloat), float_(value) {}
  Setting(const char* name, std::string_view value) : name_(name), kind_(AttributeKind::kString), text_(value) {}
  Setting(const char* name, std::span<const int64_t> value) : name_(name), kind_(AttributeKind::kInts), ints_(value) {}

  Attribute attribute() const;

 private:
  const char* name_;
  AttributeKind kind_;
  union {
    int64_t int_;
    float float_;
    std::string_view text_;
    std::span<const int64_t> ints_;
  };
};

using Settings = std::initializer_list<Setting>;

// Any operator, by its first output. One that refuses its inputs throws.
Var op(const char* name, Var a, Var b = {}, Var c = {});
Var op(const char* name, std::initializer_list<Var> inputs, Settings settings = {});
// The general form: `settings` override `attributes`, which may be those of another node.
Vars op_outputs(const char* name, std::span<const Var> inputs, size_t output_count, Settings settings = {},
                const Attributes* attributes = nullptr);

// Constants.
Var constant(const Tensor& tensor);
Var scalar(Var like, double value);  // Of rank 0 and the element type of `like`.
Var integer(int64_t value);          // int64, rank 0.
Var ints(std::span<const int64_t> values);
Var ints(std::initializer_list<int64_t> values);

// Elementwise, with broadcasting. A number takes the type of the other operand.
Var operator+(Var a, Var b);
Var operator-(Var a, Var b);
Var operator*(Var a, Var b);
Var operator/(Var a, Var b);
Var operator+(Var a, double b);
Var operator-(Var a, double b);
Var operator*(Var a, double b);
Var operator/(Var a, double b);
Var operator+(double a, Var b);
Var operator-(double a, Var b);
Var operator*(double a, Var b);
Var operator/(double a, Var b);
Var operator-(Var a);
Var operator<(Var a, Var b);
Var operator>(Var a, Var b);
Var operator<(Var a, double b);
Var operator>(Var a, double b);
Var where(Var condition, Var a, Var b);
Var where(Var condition, Var a);  // Zero elsewhere.
Var cast(Var x, DType to);
Var cast_like(Var x, Var like);

// Sizes, as int64. Each is a constant if it is known, and is otherwise read as soon as `x` exists, so none keeps `x`
// in memory. Arithmetic on constant sizes gives constants. Axes may count from the end.
Var shape_of(Var x, int64_t start = 0, int64_t end = kMaxRank);  // Rank 1.
Var size_of(Var x, int64_t axis);                                // Rank 1, one element.
Var rank_of(Var x);                                              // Rank 1, one element.
Var count_of(Var x);                                             // Rank 0.

Var concat(std::initializer_list<Var> parts, int64_t axis = 0);
Var reshape(Var x, Var shape);  // A 0 in `shape` is a size. It may have a -1 if it has no 0.
Var transpose(Var x, std::span<const int64_t> permutation);
Var reduce_sum(Var x, Var axes, bool keep_dims);  // Empty `axes` sum nothing; omitted ones sum everything.

// Whether that is proven.
bool same_shape(Var a, Var b);
// These give their result the shape of `like`, which they read only for that, and add nothing if it is proven to have
// it already.
Var reshape_like(Var x, Var like);
Var expand_like(Var x, Var like);
Var zeros_like(Var like);

// A Scan along axis 0. `body` gets the states and then a slice of each sequence, and returns the next states and then
// any slices to stack; it may use values from outside. The result is the last states and then the stacks. With
// `reverse`, sequences are read, and stacks filled, from the end.
Vars scan(std::span<const Var> states, std::span<const Var> sequences, bool reverse,
          FunctionRef<Vars(std::span<const Var>)> body);

}  // namespace weft::expr
