// Parameters of the elementwise kernels.
#ifndef TY_KERNELS_CUDA_ELEMENTWISE_H
#define TY_KERNELS_CUDA_ELEMENTWISE_H

#include "fault.h"

// The functions that ty_map_packed has too. None takes more than two operands.
// clang-format off
#define TY_PACKED_FUNCTIONS(X) \
  X(CAST) X(NEG) X(ADD) X(SUB) X(MUL) X(DIV) X(EXP) X(SQRT) X(TANH) X(SIGMOID) X(RELU) X(RELU_GRAD) X(GELU) \
  X(GELU_GRAD) X(GELU_TANH) X(GELU_TANH_GRAD)

#define TY_FUNCTION_CODE(name) TY_FN_##name,

enum {
  TY_PACKED_FUNCTIONS(TY_FUNCTION_CODE)
  TY_FN_FIRST_UNPACKED,
  TY_FN_ABS = TY_FN_FIRST_UNPACKED, TY_FN_SIGN, TY_FN_FLOOR, TY_FN_CEIL, TY_FN_ROUND, TY_FN_LOG,
  TY_FN_RECIPROCAL, TY_FN_SIN, TY_FN_COS, TY_FN_ERF,
  TY_FN_POW, TY_FN_MOD, TY_FN_FMOD, TY_FN_MIN, TY_FN_MAX,
  TY_FN_EQUAL, TY_FN_UNEQUAL, TY_FN_LESS, TY_FN_LESS_OR_EQUAL, TY_FN_GREATER, TY_FN_GREATER_OR_EQUAL,
  TY_FN_IS_ZERO, TY_FN_IS_NAN, TY_FN_IS_INF, TY_FN_IS_POSITIVE_INF, TY_FN_IS_NEGATIVE_INF, TY_FN_NEVER,
  TY_FN_WHERE,
};
// clang-format on

// ty_map_{packed,float,double,signed,unsigned}: a thread for each position of the walk. For ty_map_packed a
// position is a pack, and an input whose innermost stride is 0 gives one element to the whole pack.
typedef struct {
  ty_array arrays[TY_STRIDED_OPERANDS]; // the output, then the inputs
  int32_t function;
  ty_fault *fault;
  ty_strided walk;
} ty_map_params;

#endif
