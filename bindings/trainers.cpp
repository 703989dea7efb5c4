#include "bridge.h"
#include "formats/json/document.h"
#include "functions.h"
#include "session/trainer.h"

// Trainers; web/train/trainer.ts is the other side.
namespace weft::bindings {
namespace {

// The variables' first values are on the stack.
int32_t make_trainer(const std::string& text) {
  const Json json = parse_json(text);
  const auto real = [&](const char* name) { return json.at(name).as_real(); };
  const Optimizer optimizer = {.adam = json.at("adam").as_bool(),
                               .nesterov = json.at("nesterov").as_bool(),
                               .beta1 = real("beta1"),
                               .beta2 = real("beta2"),
                               .epsilon = real("epsilon"),
                               .weight_decay = real("weightDecay"),
                               .clip_norm = real("clipNorm"),
                               .clip_value = real("clipValue")};
  const std::span<const Json> list = json.items_at("variables");
  std::vector<Trainer::Variable> variables(list.size());
  for (size_t i = 0; i < list.size(); ++i) {
    variables[i] = {list[i].at("name").as_string(), static_cast<Trainer::Role>(list[i].at("role").as_int())};
  }
  const Json* seed = json.find("seed");
  return add(std::make_shared<Trainer>(optimizer, variables, take_values(list.size()),
                                       seed != nullptr ? seed->as_uint() : eager_state().run.random.next()));
}

// The batch is on the stack, and then the learning rate. Returns how many results it leaves there.
int32_t step_trainer(int32_t trainer, int32_t function, int32_t count) {
  const double rate = take_values(1)[0].tensor().real_at(0);
  return give_results(
      get<Trainer>(trainer).step(get<Function>(function), take_values(count), rate, eager_state().threads));
}

int32_t trainer_values(int32_t trainer, int32_t first, int32_t count) {
  return give_results(get<Trainer>(trainer).values(first, count));
}

int32_t trainer_checkpoint(int32_t trainer) { return add(std::make_shared<Model>(get<Trainer>(trainer).checkpoint())); }

// Leaves the number of steps on the stack.
int32_t restore_trainer(int32_t trainer, int32_t model) {
  get<Trainer>(trainer).restore(get<Model>(model));
  return give_results({Tensor::scalar(DType::kFloat64, static_cast<double>(get<Trainer>(trainer).steps()))});
}

}  // namespace

EMSCRIPTEN_BINDINGS(trainers) {
  bind<make_trainer>("makeTrainer");
  bind<step_trainer>("stepTrainer");
  bind<trainer_values>("trainerValues");
  bind<trainer_checkpoint>("trainerCheckpoint");
  bind<restore_trainer>("restoreTrainer");
}

}  // namespace weft::bindings
