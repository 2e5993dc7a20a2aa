#include "formats/safetensors_format.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

static const char *const codes[TY_DTYPE_END] = {
    [TY_FLOAT32] = "F32", [TY_FLOAT64] = "F64", [TY_FLOAT16] = "F16", [TY_BFLOAT16] = "BF16",
    [TY_INT8] = "I8",     [TY_INT16] = "I16",   [TY_INT32] = "I32",   [TY_INT64] = "I64",
    [TY_UINT8] = "U8",    [TY_UINT16] = "U16",  [TY_UINT32] = "U32",  [TY_UINT64] = "U64",
    [TY_BOOL] = "BOOL",
};

const char *ty_safetensors_code(ty_dtype dtype) { return codes[dtype]; }

ty_dtype ty_safetensors_dtype(const char *code) {
  for (int dtype = 0; dtype < TY_DTYPE_END; dtype++)
    if (codes[dtype] && strcmp(codes[dtype], code) == 0) return (ty_dtype)dtype;
  return TY_NO_DTYPE;
}

/* zlib takes a NULL buffer as a request to start again. */
static uint32_t extend(uint32_t crc, const void *data, size_t bytes) {
  return bytes ? (uint32_t)crc32_z(crc, data, bytes) : crc;
}

uint32_t ty_safetensors_tree_crc(const char *tree) { return extend(0, tree, strlen(tree)); }

uint32_t ty_safetensors_tensor_crc(const char *name, const ty_tensor *t) {
  const char *code = codes[t->dtype];
  uint32_t crc = extend(0, name, strlen(name) + 1);
  crc = extend(crc, code, strlen(code) + 1);
  crc = extend(crc, t->shape, (size_t)t->rank * sizeof t->shape[0]);
  return extend(crc, t->data, ty_byte_count(t));
}

ty_checksum_text ty_safetensors_checksum_text(uint32_t checksum) {
  ty_checksum_text digits;
  snprintf(digits.text, sizeof digits.text, "%08" PRIx32, checksum);
  return digits;
}
