/* Describes tensors to the kernels of kernels/cuda/, and chooses among their flavors. */
#ifndef TY_CUDA_ARRAYS_H
#define TY_CUDA_ARRAYS_H

#include "cuda/array.h"
#include "cuda/launch.h"
#include "eager/kernel.h"

/* `t` may be NULL. */
static inline ty_array ty_cuda_array(const ty_tensor *t) {
  return t ? (ty_array){t->data, (int32_t)t->dtype} : (ty_array){0};
}

/* These fail only when memory runs out. What they give lasts until the kernel ends. */

/* The call's input `i`, or a dense copy. It is left out where the input is. */
ty_status ty_cuda_dense_input(const ty_call *call, int i, ty_array *array);
ty_status ty_cuda_scratch(const ty_call *call, ty_dtype dtype, int64_t count, ty_array *array);

/* A dense tensor over an array, for the functions that take tensors. It owns nothing. */
ty_tensor ty_cuda_borrow(ty_device *device, ty_array array, const int64_t *shape, int rank);

/* A kernel's suffix, and the elements that one of its threads takes at once. */
typedef struct ty_cuda_flavor {
  const char *name;
  int64_t lanes;
} ty_cuda_flavor;

/* For dense floating arrays in rows of `width`. The first array has the dtype that decides. */
ty_cuda_flavor ty_cuda_flavor_of(int64_t width, const ty_array *arrays, int count);
#define TY_CUDA_FLAVOR(width, ...) \
  ty_cuda_flavor_of(width, (ty_array[]){__VA_ARGS__}, TY_COUNT(((ty_array[]){__VA_ARGS__})))

/* "double", "signed" or "unsigned": an arithmetic that holds every value of the dtype. */
const char *ty_cuda_exact_flavor(ty_dtype dtype);

/* A team for each of `rows` rows of `packs` packs: see kernels/cuda/team.cuh. */
ty_cuda_grid ty_cuda_teams(int64_t rows, int64_t packs);

/* A walk over no axes yet. */
static inline ty_strided ty_cuda_walk(void) { return (ty_strided){.count = 1, .rank = 1, .shape = {1}}; }

/* Adds an axis outside those that the walk has, with each operand's stride. Axes merge where they can. */
void ty_cuda_walk_axis(ty_strided *walk, int64_t length, const int64_t strides[TY_STRIDED_OPERANDS]);

/* Walks over the elements of `operands[0]`, to which the others broadcast. */
ty_strided ty_cuda_walk_over(const ty_tensor *const *operands, int count);

/* Whether an operand's innermost axis can be taken `lanes` neighbours at a time, aligned to `bytes`. */
bool ty_cuda_walk_packs(const ty_strided *walk, int operand, const void *data, int64_t lanes, int64_t bytes);

/* Makes a position of the walk stand for `lanes` neighbours. */
void ty_cuda_walk_pack(ty_strided *walk, int64_t lanes);

/* Counts an operand's strides in units of `lanes` elements, after ty_cuda_walk_pack. */
void ty_cuda_walk_in_units(ty_strided *walk, int operand, int64_t lanes);

#endif
