// libFuzzer's side of the target that WEFTNN_FUZZ_TARGET names. A crash ends the run. Any other finding is saved in the
// current folder, once for each kind, and the run goes on.
#include <sys/time.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <unordered_set>

#include "../targets.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

using namespace weft::testing;

// Of CPU time. libFuzzer's own limit is on the clock, and so is passed on a busy machine.
constexpr time_t kMostSeconds = 20;

const Target* target = nullptr;
std::string_view current;

void save_current() {
  const std::string name = weft::format("fault-{}", std::hash<std::string_view>()(current) >> 32);
  std::ofstream(name, std::ios::binary) << current;
  std::fprintf(stderr, "saved as %s\n", name.c_str());
}

std::string_view text_of(const uint8_t* data, size_t size) { return {reinterpret_cast<const char*>(data), size}; }

void scramble(std::string& bytes) {
  const size_t size = bytes.size();
  bytes.resize(size + 64);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("WEFTNN_FUZZ_TARGET");
  target = &find_target(name != nullptr ? name : "");
  std::signal(SIGPROF, [](int) { std::abort(); });
  return 0;
}

extern "C" void __ubsan_on_report() { save_current(); }

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const itimerval limit = {.it_value = {.tv_sec = kMostSeconds}};
  setitimer(ITIMER_PROF, &limit, nullptr);
  current = text_of(data, size);
  const Verdict verdict = target->check(current);
  const std::string& fault = verdict.fault;
  if (fault.empty()) return verdict.is_dull ? -1 : 0;
  static std::unordered_set<std::string> kinds;
  std::string kind = fault.substr(0, fault.find('\n'));
  std::erase_if(kind, [](char c) { return c < 'A' || c > 'z'; });
  if (kinds.insert(kind).second) {
    std::fprintf(stderr, "FAULT: %s\n", fault.c_str());
    save_current();
  }
  // Keeps it out of the corpus, where its mutants would only repeat it.
  return -1;
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other, size_t other_size,
                                            uint8_t* out, size_t max_size, unsigned seed) {
  Dice dice(seed);
  std::string input(text_of(data, size));
  target->mutate(input, text_of(other, other_size), dice, &scramble);
  return input.size() > max_size ? 0 : input.copy(reinterpret_cast<char*>(out), max_size);
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  return LLVMFuzzerCustomCrossOver(data, size, data, size, data, max_size, seed);
}
