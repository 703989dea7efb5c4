#include "gpu/kernel.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/checked.h"
#include "core/error.h"

namespace weft::gpu {
namespace {

enum Kind : uint8_t {
  kFiles,
  kCode,
  kConstant,
  kFlag,
  kCount,
  kReal,
  kList,
  kAxes,
  kAbsentInput,
  // The value of these three is the stored type.
  kInput,
  kQuadInput,
  kWordInput,
  kAbsentWords,
  kAbsentOutput,
  kOutput,
  kWordOutput,
  kQuadOutput,
  kHalfQuadOutput,
};

struct Declaration {
  uintptr_t kind;
  const char* name;
  uintptr_t value;
};

// The WGSL for each kind. $ is the name, # the value, and ` the binding. For an input, ? is how elements are coded, and
// ^ their bits.
constexpr const char* kPatterns[] = {
    "",
    "$\n",
    "const $ = #u;\n",
    "const $ = # != 0;\n",
    "$: u32,",
    "$: f32,",
    "$: vec4u,",
    "$: Axes,",
    "const has_$ = false;\nfn $(i: u32) -> f32 { return 0; }\n",
    "const has_$ = true;\n@group(0) @binding(`) var<storage> $_words: array<u32>;\n"
    "fn $(i: u32) -> f32 { let at = params.$_offset + i; return read_?($_words[at / (32 / ^)], at, ^); }\n"
    "fn $4(i: u32) -> vec4f { return vec4f($(i), $(i + 1), $(i + 2), $(i + 3)); }\n",
    "const has_$ = true;\n@group(0) @binding(`) var<storage> $_quads: array<Quad^>;\n"
    "fn $4(i: u32) -> vec4f { let at = params.$_offset + i; return read4_?^($_quads[at / max(4, 32 / ^)], at); }\n"
    "fn $(i: u32) -> f32 { return $4(i & ~3u)[i % 4]; }\n",
    "const has_$ = true;\n@group(0) @binding(`) var<storage> $_words: array<u32>;\n"
    "fn $(i: u32) -> u32 { return $_words[params.$_offset + i]; }\n",
    "const has_$ = false;\nfn $(i: u32) -> u32 { return 0; }\n",
    "fn set_$(i: u32, value: f32) {}\n",
    "@group(0) @binding(`) var<storage, read_write> $_words: array<f32>;\n"
    "fn set_$(i: u32, value: f32) { $_words[params.$_offset + i] = value; }\n",
    "@group(0) @binding(`) var<storage, read_write> $_words: array<u32>;\n"
    "fn set_$(i: u32, value: u32) { $_words[params.$_offset + i] = value; }\n",
    "@group(0) @binding(`) var<storage, read_write> $_quads: array<vec4f>;\n"
    "fn set_$(i: u32, value: vec4f) { $_quads[(params.$_offset + i) / 4] = value; }\n"
    "fn $4(i: u32) -> vec4f { return $_quads[(params.$_offset + i) / 4]; }\n"
    "fn as_in_$(value: vec4f) -> vec4f { return value; }\n",
    "@group(0) @binding(`) var<storage, read_write> $_quads: array<Quad16>;\n"
    "fn set_$(i: u32, value: vec4f) { $_quads[(params.$_offset + i) / 4] = to_halves(value); }\n"
    "fn $4(i: u32) -> vec4f { return read4_float16($_quads[(params.$_offset + i) / 4], 0); }\n"
    "fn as_in_$(value: vec4f) -> vec4f { return read4_float16(to_halves(value), 0); }\n",
};

const char* coding_of(DType stored) {
  if (is_in(stored, kRealTypes)) return stored == DType::kBfloat16 ? "bfloat" : "float";
  return is_in(stored, kSignedTypes | types(DType::kInt4, DType::kInt2)) ? "signed" : "unsigned";
}

void spell(std::string& text, const Declaration& declaration, uint32_t binding) {
  const auto stored = static_cast<DType>(declaration.value);
  for (const char letter : std::string_view(kPatterns[declaration.kind])) {
    switch (letter) {
      case '$': text += declaration.name; break;
      case '#': text += format("{}", declaration.value); break;
      case '`': text += format("{}", binding); break;
      case '?': text += coding_of(stored); break;
      case '^': text += format("{}", bits_of(stored)); break;
      default: text += letter;
    }
  }
}

// Each run of four along the last axis starts at a multiple of four.
bool holds_quads(const View& view) {
  if (view.offset % 4 != 0 || view.shape.dim(-1) % 4 != 0 || view.strides.dim(-1) != 1) return false;
  for (size_t axis = 0; axis + 1 < view.rank(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] % 4 != 0) return false;
  }
  return is_in(view.stored, kRealTypes) || bits_of(view.stored) <= 8;
}

}  // namespace

Kernel::Kernel(Queue& queue, const char* files) : queue_(queue) {
  constexpr size_t kUsualDeclarations = 48;
  key_.reserve(kUsualDeclarations * sizeof(Declaration));
  parameters_.reserve(kParameterAlignment);
  include(files);
}

Kernel& Kernel::declare(uint8_t kind, const char* name, uintptr_t value) {
  const Declaration declaration = {kind, name, value};
  key_.append(reinterpret_cast<const char*>(&declaration), sizeof declaration);
  return *this;
}

void Kernel::add_parameter(uint32_t bits) { parameters_.append(reinterpret_cast<const char*>(&bits), sizeof bits); }

void Kernel::add_vector(const Shape& values, size_t length, Dim filler) {
  if (values.rank() > length) fail(ErrorCode::kLimit, "a shader cannot walk {} axes", values.rank());
  parameters_.resize(round_up<size_t>(parameters_.size(), 4 * sizeof(uint32_t)));
  for (size_t i = 0; i < length; ++i) add_parameter(static_cast<uint32_t>(i < values.rank() ? values[i] : filler));
}

Kernel& Kernel::include(const char* files) { return declare(kFiles, files); }
Kernel& Kernel::code(const char* wgsl) { return declare(kCode, wgsl); }
Kernel& Kernel::constant(const char* name, Dim value) { return declare(kConstant, name, static_cast<uint32_t>(value)); }
Kernel& Kernel::flag(const char* name, bool value) { return declare(kFlag, name, value ? 1 : 0); }

Kernel& Kernel::count(const char* name, Dim value) {
  add_parameter(static_cast<uint32_t>(value));
  return declare(kCount, name);
}

Kernel& Kernel::real(const char* name, float value) {
  add_parameter(std::bit_cast<uint32_t>(value));
  return declare(kReal, name);
}

Kernel& Kernel::list(const char* name, const Shape& values) {
  add_vector(values, 4, 0);
  return declare(kList, name);
}

Kernel& Kernel::axes(const char* name, const Shape& values, Dim filler) {
  Shape reversed = values;
  std::ranges::reverse(reversed);
  add_vector(reversed, kMostAxes, filler);
  return declare(kAxes, name);
}

Kernel& Kernel::input(const char* name, const View& view, Access access) {
  if (!view) return declare(access == Access::kWords ? kAbsentWords : kAbsentInput, name);
  if (!view.memory->pieces.empty()) fail(ErrorCode::kLimit, "a shader cannot read a weight that is in pieces");
  add_parameter(static_cast<uint32_t>(view.offset));
  buffers_.push_back(view.memory->id);
  const Kind kind = access == Access::kWords                        ? kWordInput
                    : access == Access::kQuads && holds_quads(view) ? kQuadInput
                                                                    : kInput;
  return declare(kind, name, static_cast<uintptr_t>(view.stored));
}

Kernel& Kernel::output(const char* name, const View& view, Access access) {
  if (!view) return declare(kAbsentOutput, name);
  add_parameter(static_cast<uint32_t>(view.offset));
  buffers_.push_back(view.memory->id);
  if (access == Access::kQuads) return declare(view.stored == DType::kFloat16 ? kHalfQuadOutput : kQuadOutput, name);
  return declare(access == Access::kWords ? kWordOutput : kOutput, name);
}

Shader Kernel::describe() const {
  Shader shader = {.files = "common"};
  std::string fields;
  for (size_t at = 0; at < key_.size(); at += sizeof(Declaration)) {
    Declaration declaration = {};
    std::memcpy(&declaration, key_.data() + at, sizeof declaration);
    const uintptr_t kind = declaration.kind;
    const bool is_input = kind >= kInput && kind <= kWordInput, is_output = kind >= kOutput;
    if (kind == kFiles) shader.files += format(" {}", declaration.name);
    if (is_input || is_output) {
      fields += format("{}_offset: u32,", declaration.name);
      ++(is_input ? shader.inputs : shader.outputs);
    }
    spell(kind >= kCount && kind <= kAxes ? fields : shader.declarations, declaration, shader.inputs + shader.outputs);
  }
  shader.declarations += format("struct Params { {} }\n", fields);
  return shader;
}

void Kernel::dispatch(Dim groups, double work) {
  if (queue_.is_rehearsing) return queue_.compile_later(key_, [this] { return describe(); });
  queue_.dispatch(queue_.pipeline(key_, [this] { return describe(); }), groups, parameters_, buffers_, work);
}

void Kernel::dispatch_threads(Dim count, Dim work_each) {
  dispatch(ceil_div(count, kGroupSize), static_cast<double>(count) * static_cast<double>(work_each));
}

Walk::Walk(const Shape& shape, std::span<const Shape* const> all_strides) {
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    const size_t last = sizes.rank() - 1;
    bool merges = sizes.rank() > 0;
    for (size_t i = 0; merges && i < all_strides.size(); ++i) {
      merges = strides[i][last] == (*all_strides[i])[axis] * shape[axis];
    }
    if (merges) {
      sizes[last] *= shape[axis];
    } else {
      sizes.push_back(shape[axis]);
    }
    for (size_t i = 0; i < all_strides.size(); ++i) {
      if (merges) strides[i].erase(last);
      strides[i].push_back((*all_strides[i])[axis]);
    }
  }
}

}  // namespace weft::gpu
