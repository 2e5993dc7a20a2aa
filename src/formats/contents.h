/* Whole files in memory, and files that are too large for it. */
#ifndef TY_FORMATS_CONTENTS_H
#define TY_FORMATS_CONTENTS_H

#include "core/tensor.h"
#include "formats/file.h"

/* The bytes of a file or a pipe as a uint8 vector, unpacked if they are gzipped. NULL after a failure. */
ty_tensor *ty_file_contents(ty_context *ctx, const char *path);

/* A file mapped for reading at random. All zeros is a closed one. */
typedef struct ty_mapping {
  ty_file file;
  const char *bytes; /* NULL if the file is empty */
  bool open;
} ty_mapping;

/* `path` must outlive the mapping. */
ty_status ty_mapping_open(ty_context *ctx, const char *path, ty_mapping *mapping);
void ty_mapping_close(ty_mapping *mapping);

/* Copies `length` bytes from each offset, one run after another. */
ty_status ty_mapping_gather(const ty_mapping *mapping, const int64_t *offsets, int64_t count, int64_t length,
                            char *out);

#endif
