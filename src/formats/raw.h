/* Tensors as bare little-endian bytes within a file. */
#ifndef TY_FORMATS_RAW_H
#define TY_FORMATS_RAW_H

#include "core/tensor.h"
#include "formats/file.h"

/* A new tensor on the CPU, or NULL. A file that is too short is refused before anything is allocated. */
ty_tensor *ty_raw_read(const ty_file *file, int64_t offset, const ty_spec *spec);

/* A tensor on any device that has data, or else `count` bytes. */
typedef struct ty_piece {
  ty_tensor *tensor;
  const char *bytes;
  size_t count;
} ty_piece;

typedef struct ty_pieced_file {
  const char *path;
  const ty_piece *pieces;
  size_t count;
  ty_draft draft; /* scratch */
} ty_pieced_file;

/* Replaces each file with its pieces, one after another. No file is replaced until all are on the disk. */
ty_status ty_raw_write(ty_context *ctx, ty_pieced_file *files, int count);

#endif
