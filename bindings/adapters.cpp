#include "passes/adapters/adapters.h"

#include "bridge.h"
#include "decoders/whole_texts.h"
#include "functions.h"
#include "session/imported_model.h"
#include "session/request.h"

// LoRA adapters; web/model/adapter.ts and web/train/lora.ts are the other side.
namespace weft::bindings {
namespace {

// The bytes of the adapter's config, and then of its weights, are on the stack.
void apply_adapter_files(Handle model, bool merges) {
  const std::vector<Value> files = take_values(2);
  const auto source = [&](size_t i) { return MemorySource({files[i].tensor().data(), files[i].tensor().bytes()}); };
  MemorySource config = source(0), weights = source(1);
  apply_adapter(get<Model>(model).graph, read_adapter(config, weights), merges);
}

// Gives a model with a new adapter, and that adapter.
val add_adapter(Handle imported, const Fields& settings) {
  Model model = get<ImportedModel>(imported).model();
  const auto seed = settings.find<uint64_t>("seed");
  Random random(seed ? *seed : eager_state().run.random.next());
  const auto adapter =
      std::make_shared<Adapter>(start_adapter(model.graph, settings.get<int64_t>("rank"), settings.get<double>("alpha"),
                                              settings.get<Names>("targets"), random));
  apply_adapter(model.graph, *adapter, false);
  Names names;
  for (const LowRankUpdate& update : adapter->updates)
    names.insert(names.end(), {update.down_name(), update.up_name()});
  return Record()
      .set("names", list_to_js(names))
      .set("isDecoder", decoders::is_decoder(model.graph))
      .set("adapter", add(adapter))
      .set("model", add(std::make_shared<Model>(std::move(model))));
}

// Takes a value for each of those names from the stack, and leaves the two files there.
void write_adapter(Handle handle, bool is_decoder, const std::string& base_model) {
  Adapter adapter = get<Adapter>(handle);
  const std::vector<Value> values = take_values(2 * adapter.updates.size());
  auto value = values.begin();
  const auto replace = [&](Tensor& matrix, const std::string& name) {
    check_feed({.name = name, .declared = ValueType::tensor(matrix.dtype(), matrix.shape())}, *value);
    matrix = value++->tensor();
  };
  for (LowRankUpdate& update : adapter.updates) {
    replace(update.down, update.down_name());
    replace(update.up, update.up_name());
  }
  const auto bytes_of = [](const std::string& file) {
    return Tensor::from_data(DType::kUint8, {std::ssize(file)}, file.data());
  };
  give_results({bytes_of(adapter_config(adapter, is_decoder, base_model)), bytes_of(adapter_weights(adapter))});
}

}  // namespace

EMSCRIPTEN_BINDINGS(adapters) {
  bind<apply_adapter_files>("applyAdapter");
  bind<add_adapter>("addAdapter");
  bind<write_adapter>("writeAdapter");
}

}  // namespace weft::bindings
