/* Winograd's F(4 x 4, 3 x 3): a patch of 6 by 6 inputs and a filter of 3 by 3 are each taken to 36 points,
 * where they are multiplied, and the products are taken to 4 by 4 outputs. That is a quarter of the
 * multiplications. Gradients go through the transposes of the same three linear maps. */
#ifndef TY_KERNELS_CPU_WINOGRAD_H
#define TY_KERNELS_CPU_WINOGRAD_H

#include <stdint.h>

#include "isa.h"

enum {
  TY_PATCH_SIDE = 6,
  TY_TILE_SIDE = 4,
  TY_FILTER_SIDE = 3,
  TY_POINTS = TY_PATCH_SIDE * TY_PATCH_SIDE,
  TY_CHANNEL_STEP = 16,
};

/* Every pixel and every point is an array of `channels` floats, a multiple of TY_CHANNEL_STEP. */
typedef struct ty_transform {
  float *pixels[TY_POINTS]; /* of a square, row by row */
  float *points;
  int64_t point_stride, channels;
  const float *bias; /* for `to_tile` */
} ty_transform;

typedef void ty_transformer(const ty_transform *transform);

/* An image of at least TY_CHANNEL_STEP channels in both layouts. */
typedef struct ty_image {
  float *first; /* [channels, plane] */
  float *last;  /* [plane, pixel_stride] */
  int64_t channels, plane, pixel_stride;
} ty_image;

typedef struct ty_winograd_kernels {
  ty_transformer *from_patch, *from_filter, *to_tile;
  ty_transformer *add_to_patch, *add_to_filter, *from_tile;

  void (*to_channels_last)(const ty_image *image);
  void (*to_channels_first)(const ty_image *image);
} ty_winograd_kernels;

TY_ISA_TABLES(ty_winograd_kernels, ty_winograd)

#endif
