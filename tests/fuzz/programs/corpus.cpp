// Works on a target's inputs, natively or in WebAssembly:
//   weft_corpus seed TARGET MODELS OUT          makes inputs from ONNX's node cases and the models in a folder
//   weft_corpus mutate TARGET FOLDER OUT COUNT  makes seeded mutants of the inputs in a folder
//   weft_corpus replay TARGET FOLDER FIRST      prints a line for each input from the FIRST on: its outcome and fault
#include <algorithm>
#include <clocale>
#include <cstdio>
#include <cstdlib>

#include "../graph_mutations.h"
#include "../targets.h"

namespace weft::testing {
namespace {

std::string contents(const std::string& folder, const std::string& name) {
  return read_file(format("{}/{}", folder, name)).value_or("");
}

void save(const std::string& folder, const std::string& name, const std::string& bytes) {
  std::FILE* file = std::fopen(format("{}/{}", folder, name).c_str(), "wb");
  if (file == nullptr) fail(ErrorCode::kIo, "cannot write {} in {}", name, folder);
  std::fwrite(bytes.data(), 1, bytes.size(), file);
  std::fclose(file);
}

void make_seeds(const Target& target, const std::string& models, const std::string& out) {
  const auto add = [&](const std::string& name, FunctionRef<NodeCase()> read) {
    failure_of([&] {
      const std::string seed = target.seed(read());
      if (seed.size() <= kMostSeedBytes) save(out, name, seed);
    });
  };
  for (const std::string& name : node_case_names()) add(name, [&] { return read_node_case(name); });
  uint64_t seed = 0;
  for (const std::string& name : list_folder(models))
    add(name, [&] { return unpack_case(contents(models, name), seed); });
}

void make_mutants(const Target& target, const std::string& folder, const std::string& out, uint64_t count) {
  const std::vector<std::string> names = list_folder(folder);
  for (uint64_t seed = 0; seed < count && !names.empty(); ++seed) {
    Dice dice(seed);
    const std::string other = contents(folder, dice.pick(names));
    save(out, format("mutant-{}", seed), blind_mutant(target, contents(folder, dice.pick(names)), other, dice));
  }
}

void replay(const Target& target, const std::string& folder, size_t first) {
  const std::vector<std::string> names = list_folder(folder);
  for (size_t i = first; i < names.size(); ++i) {
    Verdict verdict = target.check(contents(folder, names[i]));
    std::replace_if(verdict.fault.begin(), verdict.fault.end(), [](char c) { return c < ' '; }, ' ');
    std::printf("%s\t%s\n", verdict.outcome.c_str(), verdict.fault.c_str());
    std::fflush(stdout);
  }
}

int run_command(const std::vector<std::string>& args) {
  if (args.size() == 4 && args[0] == "seed") {
    make_seeds(find_target(args[1]), args[2], args[3]);
  } else if (args.size() == 5 && args[0] == "mutate") {
    make_mutants(find_target(args[1]), args[2], args[3], std::stoul(args[4]));
  } else if (args.size() == 4 && args[0] == "replay") {
    replay(find_target(args[1]), args[2], std::stoul(args[3]));
  } else {
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace weft::testing

int main(int argc, char** argv) {
  // Emscripten's towlower knows Unicode in any locale, but the native one does not.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  return weft::testing::run_command({argv + 1, argv + argc});
}
