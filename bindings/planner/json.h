#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace weft::bindings {

using Json = nlohmann::json;

// Names come from models, so they need not be valid UTF-8.
inline std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace weft::bindings
