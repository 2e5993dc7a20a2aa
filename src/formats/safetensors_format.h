/* What the safetensors reader and writer agree on. */
#ifndef TY_FORMATS_SAFETENSORS_FORMAT_H
#define TY_FORMATS_SAFETENSORS_FORMAT_H

#include "formats/safetensors.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors files are little-endian");

#define TY_SAFETENSORS_PREFIX 8             /* bytes that hold the header's length */
#define TY_SAFETENSORS_MAX_HEADER 100000000 /* bytes, as in the reference implementation */

#define TY_SAFETENSORS_METADATA "__metadata__"
#define TY_SAFETENSORS_VERSION_KEY "tycho.version"
#define TY_SAFETENSORS_TREE_KEY "tycho.tree"
#define TY_SAFETENSORS_CHECKSUM_KEY "tycho.checksum"
#define TY_SAFETENSORS_VERSION "1"

/* Such as "BF16". */
const char *ty_safetensors_code(ty_dtype dtype);

/* TY_NO_DTYPE for a code that Tycho lacks. */
ty_dtype ty_safetensors_dtype(const char *code);

/* A file's checksum is the sum of these, for its tree and for each tensor, which is dense and on the CPU.
 * It does not depend on their order, so it outlives a faithful copy by another program. */
uint32_t ty_safetensors_tree_crc(const char *tree);
uint32_t ty_safetensors_tensor_crc(const char *name, const ty_tensor *t);

/* Always eight digits. */
typedef struct ty_checksum_text {
  char text[9];
} ty_checksum_text;
ty_checksum_text ty_safetensors_checksum_text(uint32_t checksum);

#endif
