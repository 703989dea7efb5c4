#pragma once

namespace weft {

// Milliseconds from an arbitrary start. In WebAssembly this is a call into JavaScript.
double now_ms();

}  // namespace weft
