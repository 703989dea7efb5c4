#pragma once

#include <gtest/gtest.h>

#include "kernels/simd/processor.h"

namespace weft {

// Runs a check with the kernels' forms for x86, and again with those for ARM.
template <class Check>
void on_each_processor(Check check) {
  for (const simd::Processor processor : {simd::Processor::kX86, simd::Processor::kArm}) {
    SCOPED_TRACE(processor == simd::Processor::kX86 ? "for x86" : "for ARM");
    simd::tuned_for = processor;
    check();
  }
  simd::tuned_for = simd::detect_processor();
}

}  // namespace weft
