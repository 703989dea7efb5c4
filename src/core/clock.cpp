#include "core/clock.h"

#ifdef __EMSCRIPTEN__
#include <emscripten/html5.h>
#else
#include <chrono>
#endif

namespace weft {

double now_ms() {
#ifdef __EMSCRIPTEN__
  // Unlike emscripten_get_now, this does not add the thread's time origin, which doubles the cost in Chromium.
  return emscripten_performance_now();
#else
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
#endif
}

}  // namespace weft
