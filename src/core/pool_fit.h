#pragma once

namespace weft {

// From now on the pool serves a request only with a buffer of just that size, where it would take one up to half as
// large again. The bytes that a run holds then no longer depend on what ran before it.
void fit_pool_exactly();

}  // namespace weft
