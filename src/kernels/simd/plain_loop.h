#pragma once

// Marks a loop that is short or waits on scattered memory, so that unrolling or vectorising it would only add size.
#define WEFT_PLAIN_LOOP _Pragma("clang loop vectorize(disable) unroll(disable)")
