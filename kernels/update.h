/* The layout of the optimizers' ops, which their records and their kernels on every device share.
 *
 * Such an op takes a table of rates, with a row for each parameter, and then each parameter's tensors.
 * Weights and gradients have any floating dtype. The other tensors are wide: float64 beside float64, else
 * float32. */
#ifndef TY_KERNELS_UPDATE_H
#define TY_KERNELS_UPDATE_H

#include <stdint.h>

/* A parameter's tensors. A 16-bit weight stands for `weight + remainder`, so that no step is rounded away. */
enum { TY_SLOT_WEIGHT, TY_SLOT_REMAINDER, TY_SLOT_GRADIENT, TY_SLOT_MOMENTUM };
enum { TY_SLOT_DIRECTION = TY_SLOT_MOMENTUM + 1 };                 /* MuonUpdate */
enum { TY_SLOT_MEAN_SQUARE = TY_SLOT_MOMENTUM + 1, TY_SLOT_PEAK }; /* AdamWUpdate */
enum { TY_SLOT_AVERAGE = TY_SLOT_REMAINDER + 1 };                  /* AverageUpdate */
enum { TY_BLEND_GRADIENT, TY_BLEND_MOMENTUM, TY_BLEND_OUT };       /* MuonDirections */
enum { TY_SLOTS = TY_SLOT_PEAK + 1 };

/* A parameter's rates. Each op has the first so many. */
enum {
  TY_RATE_KEEP, /* momentum = KEEP * momentum + TAKE * gradient */
  TY_RATE_TAKE,
  TY_BLEND_RATES,
  TY_RATE_STEP = TY_BLEND_RATES, /* weight -= DECAY * weight + STEP * direction */
  TY_RATE_DECAY,
  TY_MUON_RATES
};

/* mean_square = KEEP_SQUARE * mean_square + (TAKE_ROOT * gradient)^2, and
 * direction = momentum / (sqrt(mean_square) + EPS). */
enum { TY_RATE_KEEP_SQUARE = TY_MUON_RATES, TY_RATE_TAKE_ROOT, TY_RATE_EPS, TY_ADAMW_RATES };

/* SGD's decay is part of its gradient: g = CLIP * gradient + DECAY * weight, and
 * direction = OF_GRADIENT * g + OF_MOMENTUM * momentum. */
enum { TY_RATE_CLIP = TY_MUON_RATES, TY_RATE_OF_GRADIENT, TY_RATE_OF_MOMENTUM, TY_SGD_RATES };

enum { TY_RATES = TY_ADAMW_RATES };

/* The functions of update_rules.h, each named as its op. */
#define TY_UPDATE_RULES(X) X(muon_directions) X(muon_update) X(adamw_update) X(sgd_update) X(average_update)

/* One parameter's share of a call. */
typedef struct ty_update {
  void *slots[TY_SLOTS]; /* dense; NULL where an optional one is left out */
  double rates[TY_RATES];
  int64_t count; /* of elements in each slot */
  int dtype;     /* of the weight and the gradient, as ONNX numbers it */
  int cautious;  /* decay only where direction * weight >= 0 */
} ty_update;

#define TY_UPDATE_BATCH 32 /* so that a batch fits in the 4 KB of a GPU kernel's parameters */

/* Several parameters, cut into chunks of one size that are numbered throughout. */
typedef struct ty_update_batch {
  ty_update updates[TY_UPDATE_BATCH];
  uint32_t starts[TY_UPDATE_BATCH + 1]; /* the first chunk of each; after the last, the number of chunks */
  int count;
  double *chunk_sums, *sums; /* for SumSquares: one for each chunk, and one for each parameter */
} ty_update_batch;

#endif
