#pragma once

#include <string>
#include <string_view>

namespace weft {

// A name as a host is told it. Names come from models, so one that is not UTF-8 gets question marks.
std::string readable_name(std::string_view name);

}  // namespace weft
