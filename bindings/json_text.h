#pragma once

#include <string>
#include <string_view>

// JSON written straight as text, for answers of a fixed form.
namespace weft::bindings {

// A name as a JSON string. Names come from models, so one that is not UTF-8 gets question marks.
std::string json_name(std::string_view name);
std::string json_real(double value);

// Adds an item or a member to a list or an object that has no closing bracket yet.
void append_item(std::string& open, std::string_view item);

}  // namespace weft::bindings
