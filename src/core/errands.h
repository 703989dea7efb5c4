#pragma once

#include "core/function_ref.h"

namespace weft {

// Work that only the engine's own thread can do, and that can wait. While this lives, the caller of a parallel job does
// such work as the other threads get on with the tasks. `errand` does one piece, and returns false if there was none.
// It must not throw, make or drop a Buffer, or make a parallel call. On one thread it is never called.
class Errands {
 public:
  explicit Errands(FunctionRef<bool()> errand);
  ~Errands();
  Errands(const Errands&) = delete;
  Errands& operator=(const Errands&) = delete;

  bool do_one() const { return errand_(); }

 private:
  FunctionRef<bool()> errand_;
  const Errands* previous_;
};

}  // namespace weft
