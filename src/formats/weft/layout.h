#pragma once

#include <cstddef>
#include <cstdint>

#include "core/checked.h"
#include "core/value.h"
#include "graph/attributes.h"
#include "model_generated.h"

// What model.fbs says of the file around the FlatBuffer.
namespace weft::schema {

inline constexpr uint32_t kVersion = 1;
inline constexpr size_t kAlignment = 64;

// The zeros before a tensor that would otherwise start at `position`.
constexpr size_t padding_at(uint64_t position) {
  return static_cast<size_t>(round_up<uint64_t>(position, kAlignment) - position);
}

// The engine's enums are stored as they are.
static_assert(static_cast<int>(ValueKind::Map) == static_cast<int>(weft::ValueKind::kMap));
static_assert(static_cast<int>(AttributeKind::Graph) == static_cast<int>(weft::AttributeKind::kGraph));
static_assert(static_cast<int>(AttributeKind::Strings) == static_cast<int>(weft::AttributeKind::kStrings));

}  // namespace weft::schema
