/* The compiled kernels, which scripts/embed-cuda.lua puts into the library. */
#ifndef TY_CUDA_IMAGES_H
#define TY_CUDA_IMAGES_H

/* One file of kernels/cuda/. */
typedef struct ty_cuda_image {
  const char *fatbin;
  const char *ptx; /* NULL for code that only one chip runs */
} ty_cuda_image;

typedef struct ty_cuda_entry {
  const char *name;
  int image;
} ty_cuda_entry;

extern const ty_cuda_image ty_cuda_images[];
extern const ty_cuda_entry ty_cuda_entries[];              /* sorted by name */
extern const int ty_cuda_image_count, ty_cuda_entry_count; /* 0 in a build without nvcc */

#endif
