#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

// What the engine asks of the JavaScript that owns the GPUDevice; web/gpu/runtime/context.ts is the other side. Calls
// take effect in their order, and none fails: the host reports an error at the next wait.
namespace weft::gpu {

using BufferId = uint32_t;
using PipelineId = uint32_t;

// Every shader has workgroups of one axis, and gets their count folded into two: see `group_index` in common.wgsl.
inline constexpr uint32_t kGroupsPerRow = 32768;
// Parameters are bound at multiples of the first, with the length of the second.
inline constexpr size_t kParameterAlignment = 256;
inline constexpr size_t kParameterBytes = 512;

// What shaders must know of the device.
struct DeviceTraits {
  size_t most_bytes = 0;  // In one buffer.
  // A processor stands in for the GPU. It has few cores, and workgroup memory is no faster than any other.
  bool is_software = false;
};

struct Shader {
  std::string declarations;  // WGSL for the constants, parameters and bindings,
  std::string files;         // and the names of the files in `shaders` that follow it, with spaces between.
  uint32_t inputs = 0, outputs = 0;
};

class Host {
 public:
  virtual ~Host() = default;

  // A `uniform` buffer holds the parameters of all dispatches. There is one.
  virtual void create_buffer(BufferId id, size_t bytes, bool uniform) = 0;
  virtual void destroy_buffer(BufferId id) = 0;
  // The offset and the length are multiples of four, here and in `read`.
  virtual void write(BufferId id, size_t offset, std::span<const std::byte> bytes) = 0;
  // `target` is filled during the next wait.
  virtual void read(BufferId id, size_t offset, std::span<std::byte> target) = 0;
  virtual void compile(PipelineId id, const Shader& shader) = 0;
  // For each dispatch: its pipeline, its workgroups along two axes, the offset of its parameters, and then a buffer for
  // each of the shader's inputs and outputs.
  virtual void submit(std::span<const uint32_t> dispatches) = 0;
};

}  // namespace weft::gpu
