#include "gpu/gpu.h"

#include "bridge.h"
#include "session/run.h"

// A model's GPU. web/gpu/link.ts calls these, and web/gpu/runtime/context.ts is the host.
namespace weft::bindings {
namespace {

using gpu::BufferId;
using gpu::Gpu;

class JavaScriptHost final : public gpu::Host {
 public:
  explicit JavaScriptHost(val context) : context_(std::move(context)) {}
  ~JavaScriptHost() override { call("close"); }
  JavaScriptHost(const JavaScriptHost&) = delete;
  JavaScriptHost& operator=(const JavaScriptHost&) = delete;

  void create_buffer(BufferId id, size_t bytes, bool uniform) override {
    call("createBuffer", id, bytes, uniform ? 1 : 0);
  }
  void destroy_buffer(BufferId id) override { call("destroyBuffer", id); }
  void write(BufferId id, size_t offset, std::span<const std::byte> bytes) override {
    call("write", id, offset, address_of(bytes.data()), bytes.size());
  }
  void read(BufferId id, size_t offset, std::span<std::byte> target) override {
    call("read", id, offset, address_of(target.data()), target.size());
  }
  void submit(std::span<const uint32_t> dispatches) override {
    call("submit", address_of(dispatches.data()), dispatches.size_bytes());
  }
  void compile(gpu::PipelineId id, const gpu::Shader& shader) override {
    const val record = Record()
                           .set("id", id)
                           .set("declarations", shader.declarations)
                           .set("files", shader.files)
                           .set("inputs", shader.inputs)
                           .set("outputs", shader.outputs);
    context_.call<void>("compile", record);
  }

 private:
  // One signature for all, since each has a cost in the engine's script.
  void call(const char* method, double a = 0, double b = 0, double c = 0, double d = 0) {
    context_.call<void>(method, a, b, c, d);
  }

  val context_;
};

Gpu& gpu_of(Handle handle) { return static_cast<Gpu&>(get<Device>(handle)); }

Handle make_gpu(val context, double most_bytes, bool is_software) {
  const gpu::DeviceTraits traits = {.most_bytes = static_cast<size_t>(most_bytes), .is_software = is_software};
  return add<Device>(std::make_shared<Gpu>(std::make_shared<JavaScriptHost>(std::move(context)), traits));
}

void resume_gpu(Handle gpu, double busy_ms) { gpu_of(gpu).resume(busy_ms); }
void recover_gpu(Handle gpu) { gpu_of(gpu).recover(); }
void fetch_weights(Handle gpu) { gpu_of(gpu).fetch_weights(); }
void forget_fetched(Handle gpu) { gpu_of(gpu).end_run(); }

// Pushes a tensor of the mailbox's type and shape, and returns the buffer that JavaScript must fill.
double push_gpu_tensor(Handle gpu) {
  value_stack().push_back(gpu_of(gpu).make_feed(mailbox_dtype(), mailbox_shape()));
  return gpu::view_of(value_stack().back())->memory->id;
}

double popped_buffer() { return gpu::view_of(popped())->memory->id; }

void keep_on_gpu(Handle run, int output) { get<Run>(run).set_destination(output, Destination::kDevice); }

}  // namespace

EMSCRIPTEN_BINDINGS(gpu) {
  bind<make_gpu>("makeGpu");
  bind<resume_gpu>("resumeGpu");
  bind<recover_gpu>("recoverGpu");
  bind<fetch_weights>("fetchWeights");
  bind<forget_fetched>("forgetFetched");
  bind<push_gpu_tensor>("pushGpuTensor");
  bind<popped_buffer>("poppedBuffer");
  bind<keep_on_gpu>("keepOnGpu");
}

}  // namespace weft::bindings
