#pragma once

#include "targets.h"

// Each changes a file in a way that gets past its format's outermost checks, and often plants a size that overflows.
namespace weft::testing {

// Changes one field, and mends the lengths of the messages around it.
void mutate_protobuf(std::string& input, std::string_view other, Dice& dice, Scramble scramble);
// Changes the FlatBuffer in place, and mends its checksum.
void mutate_weft(std::string& input, std::string_view other, Dice& dice, Scramble scramble);
// Changes a number, a line or some bytes.
void mutate_text(std::string& input, std::string_view other, Dice& dice, Scramble scramble);

}  // namespace weft::testing
