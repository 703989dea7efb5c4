#pragma once

#include <string>
#include <string_view>

#include "graph/model.h"
#include "targets.h"

// The inputs of the targets for decoders, each of which holds all the files of one model.
//
//   gguf        a GGUF file, or the two of a split model one after the other
//   checkpoint  config.json, a zero byte, the index of the shards or nothing, a zero byte, and the safetensors file,
//               which stands for every shard
//
// The length of the input decides whether the weights are narrowed as they are read, and to what.
namespace weft::testing {

// A tiny valid model of some family. The case only seeds the choices.
std::string seed_gguf(const NodeCase& from);
std::string seed_checkpoint(const NodeCase& from);

// Changes a number or a name in a header, or drops or borrows a key or a tensor, and mends the counts and lengths.
void mutate_gguf(std::string& input, std::string_view other, Dice& dice, Scramble scramble);
// Changes the text of one of the files, and mostly mends the length of the safetensors header.
void mutate_checkpoint(std::string& input, std::string_view other, Dice& dice, Scramble scramble);

Model read_gguf_files(std::string_view input);
Model read_checkpoint_files(std::string_view input);

}  // namespace weft::testing
