#include "bridge.h"
#include "functions.h"
#include "runs.h"
#include "session/trainer.h"

// Trainers; web/train/trainer.ts is the other side.
namespace weft::bindings {
namespace {

Optimizer optimizer_of(const Fields& settings) {
  return {.adam = settings.get<bool>("adam"),
          .nesterov = settings.get<bool>("nesterov"),
          .beta1 = settings.get<double>("beta1"),
          .beta2 = settings.get<double>("beta2"),
          .epsilon = settings.get<double>("epsilon"),
          .weight_decay = settings.get<double>("weightDecay"),
          .clip_norm = settings.get<double>("clipNorm"),
          .clip_value = settings.get<double>("clipValue")};
}

// The variables' first values are on the stack.
Handle make_trainer(const Fields& settings) {
  std::vector<Trainer::Variable> variables;
  for (const Fields& variable : settings.get<std::vector<Fields>>("variables")) {
    variables.push_back({.name = variable.get<std::string>("name"), .role = variable.get<Trainer::Role>("role")});
  }
  const auto seed = settings.find<uint64_t>("seed");
  return add(std::make_shared<Trainer>(optimizer_of(settings.get<Fields>("optimizer")), variables,
                                       take_values(variables.size()), seed ? *seed : eager_state().run.random.next()));
}

// The batch is on the stack. Returns how many results it leaves there.
int32_t step_trainer(Handle trainer, Handle function, int32_t count, double rate) {
  const auto step = std::make_shared<Trainer::Step>(share<Trainer>(trainer), rate, 1);
  return finish_run(step->add(get<Function>(function), take_values(count), eager_state().threads));
}

Handle begin_step(Handle trainer, double rate, int32_t batches) {
  return add(std::make_shared<Trainer::Step>(share<Trainer>(trainer), rate, batches));
}

// The batch is on the stack. Returns a run.
Handle start_batch(Handle step, Handle function, int32_t count) {
  return add(std::make_shared<Run>(
      get<Trainer::Step>(step).add(get<Function>(function), take_values(count), eager_state().threads)));
}

int32_t trainer_values(Handle trainer, int32_t first, int32_t count) {
  return give_results(get<Trainer>(trainer).values(first, count));
}

Handle trainer_checkpoint(Handle trainer) { return add(std::make_shared<Model>(get<Trainer>(trainer).checkpoint())); }

// Returns the number of steps.
double restore_trainer(Handle trainer, Handle model) {
  get<Trainer>(trainer).restore(get<Model>(model));
  return static_cast<double>(get<Trainer>(trainer).steps());
}

}  // namespace

EMSCRIPTEN_BINDINGS(trainers) {
  bind<make_trainer>("makeTrainer");
  bind<step_trainer>("stepTrainer");
  bind<begin_step>("beginStep");
  bind<start_batch>("startBatch");
  bind<trainer_values>("trainerValues");
  bind<trainer_checkpoint>("trainerCheckpoint");
  bind<restore_trainer>("restoreTrainer");
}

}  // namespace weft::bindings
