#pragma once

#include "ops/op.h"

namespace weft::expr {

void expand_attention(Expansion& e);
void expand_multi_head(Expansion& e);
void expand_projecting(Expansion& e);
void expand_rotary(Expansion& e);
void expand_group_query(Expansion& e);
void expand_attention_gradient(Expansion& e);
void expand_linear_attention(Expansion& e);
void expand_shared_linear_attention(Expansion& e);

}  // namespace weft::expr
