// Parameters and launch geometry of the flash attention kernels, for float16 and bfloat16.
//
// Three passes share one shape: a block keeps some rows of one head in registers, and streams the other
// side of the attention past them in tiles.
//
//   pass      keeps         streams         writes
//   forward   q             k, v            out, lse
//   dq        q, dout       k, v            dq, stats
//   dkv       k, v          q, dout, stats  dk, dv
//
// Computing the scores again in dq costs two more products than a fused backward pass. In return there are
// no atomics and no float32 copy of dq, and a gradient has the same bits on every run.
#ifndef TY_KERNELS_CUDA_ATTENTION_H
#define TY_KERNELS_CUDA_ATTENTION_H

#include <stdint.h>

// A grid has one block for each tile of kept rows, in each head of each sequence.
#define TY_ATTENTION_TILE 64
#define TY_ATTENTION_THREADS 128

// Two stages of two tiles and their stats. `width`, 64 or 128, is in the kernel's name and is at least dim.
#define TY_ATTENTION_SHARED_BYTES(width) (2 * TY_ATTENTION_TILE * (4 * ((width) + 8) + 8))

// A [batch, length, heads, dim] tensor whose last axis is contiguous. Every row is aligned to 16 bytes.
typedef struct {
  void *data;
  int64_t batch_stride, row_stride, head_stride; // in elements
} ty_attention_view;

// Broadcasts to [batch, heads, q_len, kv_len].
typedef struct {
  const void *data;                                            // NULL for no mask
  int64_t batch_stride, head_stride, query_stride, key_stride; // in elements
  int32_t additive;                                            // of q's dtype if set, else bool
} ty_attention_mask;

// What dq leaves for dkv about one query.
typedef struct {
  float lse;   // in the unit that the pair of kernels exponentiates in
  float delta; // the dot product of out and dout
} ty_attention_stat;

typedef struct {
  ty_attention_view q, k, v, out;
  ty_attention_view dout, dq, dk, dv; // backward only
  ty_attention_mask mask;
  float *lse;               // [batch, heads, q_len]
  ty_attention_stat *stats; // backward only: scratch, [batch, heads, q_len rounded up to whole tiles]
  int32_t batch, heads, kv_heads, q_len, kv_len; // none is zero
  int32_t dim;                                   // a multiple of 8
  int32_t causal;
  float scale;
} ty_attention_params;

#endif
