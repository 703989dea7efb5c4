#include "guard.h"

#include <new>
#include <stdexcept>

namespace weft::bindings {

Error error_in_flight() noexcept {
  try {
    throw;
  } catch (Error& error) {
    return std::move(error);
  } catch (const std::bad_alloc&) {
    return {ErrorCode::kOutOfMemory, {}};
  } catch (const std::length_error&) {
    return {ErrorCode::kLimit, "too large"};
  } catch (const std::exception& error) {
    return {ErrorCode::kEngineFailed, error.what()};
  }
}

val describe_error(const Error& error) {
  return Record()
      .set("code", text_to_js(error_code_name(error.code)))
      .set("message", text_to_js(error.message))
      .set("node", text_to_js(error.node));
}

}  // namespace weft::bindings
