// Parameters of the kernels that follow indices. They pass over a bad one, which ty_check_indices reports.
#ifndef TY_KERNELS_CUDA_INDEX_H
#define TY_KERNELS_CUDA_INDEX_H

#include "fault.h"

// ty_check_indices, with any number of blocks.
typedef struct {
  ty_array indices; // dense
  int64_t count;
  int64_t least;   // the lowest that is allowed; `report.limit` is the lowest above them
  int64_t ignored; // allowed too, if it `ignores`
  int32_t ignores;
  ty_fault report; // all of it but the offender
  ty_fault *fault;
} ty_check_params;

// In the order of ScatterElements' reductions.
enum { TY_COMBINE_REPLACE, TY_COMBINE_ADD, TY_COMBINE_MUL, TY_COMBINE_MAX, TY_COMBINE_MIN };

enum { TY_INDEX_VALUES, TY_INDEX_INDICES, TY_INDEX_TABLE, TY_INDEX_OPERANDS };

// A thread takes each position of the walk. There an index picks one of `length` elements of the table.
//
//   ty_gather      copies that unit to `values`, or zeros for a bad index
//   ty_add_at      adds the value to it atomically; the table is float32 or float64
//   ty_scatter_*   combines the value with it, and does so for `run` positions in order, `run_strides` apart
typedef struct {
  ty_array values, indices, table;
  int64_t length, table_stride;
  int32_t wraps; // a negative index counts from the end
  int32_t unit;  // as in copy.h
  int32_t combine;
  int64_t run, run_strides[TY_INDEX_TABLE];
  ty_strided walk;
} ty_index_params;

#endif
