#pragma once

#include "formats/writer.h"
#include "targets.h"

// The graph fuzzer's input is an ordinary model file. Its feeds are the defaults of its inputs, and its model version
// seeds the choice of what the optimiser is told of them.
namespace weft::testing {

std::string write_file(const Model& model, Format format);

std::string pack_case(const NodeCase& subject, uint64_t seed, Format format);
NodeCase unpack_case(std::string_view file, uint64_t& seed);

// Changes a feed, a constant, an attribute or the wiring, or joins the other graph on.
void mutate_graph(std::string& input, std::string_view other, Dice& dice, Scramble scramble);

}  // namespace weft::testing
