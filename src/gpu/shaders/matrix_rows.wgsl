// The rows of a product are those of a stack of dense matrices. The weights may be only some of the columns.
alias Row = u32;

fn batch_at(index: u32) -> Batch {
  let at = coordinates(index, params.batch_sizes);
  let y = index * params.rows * params.all_columns + params.first_column;
  return Batch(offset_of(at, params.a_strides), offset_of(at, params.b_strides), y, params.first_column, vec2u());
}

fn row_at(batch: Batch, index: u32) -> Row { return batch.a + index * params.depth; }
fn row_quad(row: Row, depth: u32) -> vec4f { return within(a4(row + depth), depth, params.depth); }
fn weight_depth(batch: Batch, depth: u32) -> u32 { return depth; }
fn target_of(batch: Batch, row: u32) -> u32 { return batch.y + row * params.all_columns; }
