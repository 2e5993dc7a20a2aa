#include "formats/raw.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "eager/dispatch.h"

ty_tensor *ty_raw_read(const ty_file *file, int64_t offset, const ty_spec *spec) {
  int64_t numel = 0;
  if (ty_shape_count(file->ctx, spec->shape, spec->rank, &numel) != TY_OK) return NULL;
  if (offset < 0 || offset > file->size || numel > (file->size - offset) / ty_dtype_size(spec->dtype)) {
    ty_file_error(file, TY_E_FILE_TRUNCATED, "a tensor goes beyond the end of the file");
    return NULL;
  }
  ty_tensor *t = ty_tensor_create(file->ctx->cpu, spec->dtype, spec->shape, spec->rank);
  if (!t) return NULL;
  if (ty_file_read(file, offset, t->data, ty_byte_count(t)) != TY_OK) {
    ty_release(t);
    return NULL;
  }
  uint8_t *bytes = t->data;
  for (int64_t i = 0; t->dtype == TY_BOOL && i < numel; i++) bytes[i] = bytes[i] != 0;
  return t;
}

/* Gathers small pieces, which would otherwise cost a system call each. */
typedef struct output {
  ty_draft *draft;
  int64_t written;
  size_t held;
  char buffer[1 << 14];
} output;

static ty_status write_now(output *out, const void *bytes, size_t count) {
  out->written += (int64_t)count;
  return ty_draft_write(out->draft, out->written - (int64_t)count, bytes, count);
}

static ty_status flush(output *out) {
  size_t count = out->held;
  out->held = 0;
  return write_now(out, out->buffer, count);
}

static ty_status put(output *out, const void *bytes, size_t count) {
  if (count > sizeof out->buffer - out->held) TY_TRY(flush(out));
  if (count > sizeof out->buffer) return write_now(out, bytes, count);
  if (count > 0) memcpy(out->buffer + out->held, bytes, count);
  out->held += count;
  return TY_OK;
}

/* Only one tensor at a time is copied to the host. */
static ty_status put_tensor(output *out, ty_tensor *source) {
  ty_context *ctx = ty_context_of(source);
  if (ty_on_meta(source))
    return ty_fail(ctx, TY_E_NO_DATA, "a tensor is on the meta device, and has no data");
  ty_builder b = ty_eager_plain(ctx);
  ty_tensor *t = ty_builder_finish(&b, ty_emit_dense(&b, ty_emit_transfer(&b, source, ctx->cpu)));
  if (!t) return TY_FAILED;
  ty_status status = put(out, t->data, ty_byte_count(t));
  ty_release(t);
  return status;
}

static ty_status fill(ty_pieced_file *file) {
  output out = {.draft = &file->draft};
  for (size_t i = 0; i < file->count; i++) {
    const ty_piece *piece = &file->pieces[i];
    TY_TRY(piece->tensor ? put_tensor(&out, piece->tensor) : put(&out, piece->bytes, piece->count));
  }
  TY_TRY(flush(&out));
  const ty_file *written = &file->draft.file;
  return fsync(written->descriptor) == 0 ? TY_OK : ty_file_fail_system(written, "write it", errno);
}

ty_status ty_raw_write(ty_context *ctx, ty_pieced_file *files, int count) {
  ty_status status = TY_OK;
  int begun = 0;
  while (begun < count && status == TY_OK) {
    status = ty_draft_begin(ctx, files[begun].path, &files[begun].draft);
    if (status == TY_OK) status = fill(&files[begun++]);
  }
  for (int i = 0; i < begun; i++) {
    if (status == TY_OK)
      status = ty_draft_commit(&files[i].draft);
    else
      ty_draft_discard(&files[i].draft);
  }
  return status;
}
