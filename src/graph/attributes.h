#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"
#include "core/value.h"

namespace weft {

class Graph;

enum class AttributeKind : uint8_t { kInt, kFloat, kString, kTensor, kGraph, kType, kInts, kFloats, kStrings };

// A named parameter of a node. Copies are cheap: large payloads are shared until edited.
class Attribute {
 public:
  static Attribute of_int(std::string_view name, int64_t value);
  static Attribute of_float(std::string_view name, float value);
  static Attribute of_string(std::string_view name, std::string_view value);
  static Attribute of_tensor(std::string_view name, Tensor value);
  static Attribute of_graph(std::string_view name, std::shared_ptr<Graph> value);
  static Attribute of_type(std::string_view name, const ValueType& value);
  static Attribute of_ints(std::string_view name, std::span<const int64_t> values);
  static Attribute of_floats(std::string_view name, std::span<const float> values);
  static Attribute of_strings(std::string_view name, std::vector<std::string> values);

  Attribute(const Attribute& other);
  Attribute(Attribute&& other) noexcept;
  Attribute& operator=(const Attribute& other);
  Attribute& operator=(Attribute&& other) noexcept;
  ~Attribute();

  const std::string& name() const { return name_; }
  Attribute renamed(std::string_view name) const;
  AttributeKind kind() const { return kind_; }

  // Each throws kInvalidModel for another kind. Integers also read as floats, and an empty list as any list.
  int64_t as_int() const;
  float as_float() const;
  std::string_view as_string() const;
  const Tensor& as_tensor() const;
  const Graph& as_graph() const;
  const ValueType& as_type() const;
  std::span<const int64_t> as_ints() const;
  std::span<const float> as_floats() const;
  std::span<const std::string> as_strings() const;

  // The subgraph, copied first if another attribute shares it.
  Graph& edit_graph();

  // Graphs are equal only if they are the same object.
  bool operator==(const Attribute& other) const;

 private:
  struct Payload;
  Attribute(std::string_view name, AttributeKind kind);
  const Payload& payload(AttributeKind kind) const;

  std::string name_;
  AttributeKind kind_;
  float float_ = 0;
  int64_t int_ = 0;
  std::shared_ptr<Payload> payload_;
};

// A node's attributes, sorted by name. The setters chain: `Attributes().set_int("axis", 1).set_ints("perm", {1, 0})`.
class Attributes {
 public:
  Attributes();
  Attributes(const Attributes& other);
  Attributes(Attributes&& other) noexcept;
  Attributes& operator=(const Attributes& other);
  Attributes& operator=(Attributes&& other) noexcept;
  ~Attributes();

  const Attribute* find(std::string_view name) const;
  Attribute* find(std::string_view name);
  bool has(std::string_view name) const { return find(name) != nullptr; }

  int64_t get_int(std::string_view name, int64_t fallback) const;
  float get_float(std::string_view name, float fallback) const;
  std::string_view get_string(std::string_view name, std::string_view fallback) const;
  std::span<const int64_t> get_ints(std::string_view name) const;  // Empty if absent.

  Attributes& set(Attribute attribute);
  Attributes& set_int(std::string_view name, int64_t value);
  Attributes& set_float(std::string_view name, float value);
  Attributes& set_string(std::string_view name, std::string_view value);
  Attributes& set_ints(std::string_view name, std::span<const int64_t> values);
  Attributes& set_ints(std::string_view name, std::initializer_list<int64_t> values);
  void erase(std::string_view name);

  bool empty() const { return list_.empty(); }
  auto begin() const { return list_.begin(); }
  auto end() const { return list_.end(); }
  auto begin() { return list_.begin(); }
  auto end() { return list_.end(); }
  bool operator==(const Attributes& other) const;

 private:
  std::vector<Attribute> list_;
};

}  // namespace weft
