#include "cuda/arrays.h"

#include <string.h>

enum { WARP = 32, PACK_ALIGNMENT = 16, LARGEST_TEAM = 512 };

ty_status ty_cuda_dense_input(const ty_call *call, int i, ty_array *array) {
  ty_tensor *input = ty_input(call, i);
  const ty_tensor *dense = input ? ty_dense(call, input) : NULL;
  *array = ty_cuda_array(dense);
  return input && !dense ? TY_FAILED : TY_OK;
}

ty_status ty_cuda_scratch(const ty_call *call, ty_dtype dtype, int64_t count, ty_array *array) {
  *array = (ty_array){ty_scratch(call, (size_t)(ty_max(count, 1) * ty_dtype_size(dtype))), (int32_t)dtype};
  return array->data ? TY_OK : TY_FAILED;
}

ty_tensor ty_cuda_borrow(ty_device *device, ty_array array, const int64_t *shape, int rank) {
  ty_tensor t = {array.data, device, (ty_dtype)array.dtype, rank, ty_dim_product(shape, rank), .dense = true};
  memcpy(t.shape, shape, (size_t)rank * sizeof *shape);
  ty_dense_strides(shape, rank, t.strides);
  return t;
}

ty_cuda_flavor ty_cuda_flavor_of(int64_t width, const ty_array *arrays, int count) {
  if (arrays[0].dtype == TY_FLOAT64) return (ty_cuda_flavor){"double", 1};
  bool packs = width % TY_PACK == 0;
  for (int i = 0; i < count; i++) packs &= (uintptr_t)arrays[i].data % PACK_ALIGNMENT == 0;
  return packs ? (ty_cuda_flavor){"packed", TY_PACK} : (ty_cuda_flavor){"float", 1};
}

const char *ty_cuda_exact_flavor(ty_dtype dtype) {
  if (ty_is_float(dtype)) return "double";
  return dtype == TY_UINT64 ? "unsigned" : "signed";
}

ty_cuda_grid ty_cuda_teams(int64_t rows, int64_t packs) {
  if (packs > WARP) return ty_cuda_blocks(rows, ty_min(ty_round_up(packs, WARP), LARGEST_TEAM));
  int64_t teams = ty_max(ty_min(rows, TY_CUDA_THREADS / WARP), 1);
  return (ty_cuda_grid){.blocks = {ty_ceil_div(rows, teams)}, .threads = {WARP, teams}};
}

void ty_cuda_walk_axis(ty_strided *walk, int64_t length, const int64_t strides[TY_STRIDED_OPERANDS]) {
  if (length == 1) return;
  int axis = walk->rank - 1;
  bool merges = walk->shape[axis] != 1;
  for (int i = 0; i < TY_STRIDED_OPERANDS; i++)
    merges &= strides[i] == walk->strides[i][axis] * walk->shape[axis];
  walk->count *= length;
  if (merges) {
    walk->shape[axis] *= length;
    return;
  }
  if (walk->shape[axis] != 1) axis = walk->rank++;
  walk->shape[axis] = length;
  for (int i = 0; i < TY_STRIDED_OPERANDS; i++) walk->strides[i][axis] = strides[i];
}

ty_strided ty_cuda_walk_over(const ty_tensor *const *operands, int count) {
  const ty_tensor *first = operands[0];
  int64_t all[TY_STRIDED_OPERANDS][TY_MAX_RANK] = {0};
  for (int i = 0; i < count; i++) ty_broadcast_strides(operands[i], first->rank, all[i]);
  ty_strided walk = ty_cuda_walk();
  for (int axis = first->rank - 1; axis >= 0; axis--)
    ty_cuda_walk_axis(&walk, first->shape[axis],
                      (int64_t[]){all[0][axis], all[1][axis], all[2][axis], all[3][axis]});
  return walk;
}

bool ty_cuda_walk_packs(const ty_strided *walk, int operand, const void *data, int64_t lanes, int64_t bytes) {
  const int64_t *strides = walk->strides[operand];
  bool packs = strides[0] == 1 && walk->shape[0] % lanes == 0 && (uintptr_t)data % (uintptr_t)bytes == 0;
  for (int axis = 1; axis < walk->rank; axis++) packs &= strides[axis] % lanes == 0;
  return packs;
}

void ty_cuda_walk_pack(ty_strided *walk, int64_t lanes) {
  walk->count /= lanes;
  walk->shape[0] /= lanes;
  for (int i = 0; i < TY_STRIDED_OPERANDS; i++) walk->strides[i][0] *= lanes;
}

void ty_cuda_walk_in_units(ty_strided *walk, int operand, int64_t lanes) {
  for (int axis = 0; axis < walk->rank; axis++) walk->strides[operand][axis] /= lanes;
}
