/* Text that is borrowed, and arrays that grow. */
#ifndef TY_TEXT_BUFFER_H
#define TY_TEXT_BUFFER_H

#include "core/base.h"

/* Valid UTF-8, unless a function says that it takes any bytes. */
typedef struct ty_span {
  const char *bytes;
  size_t size;
} ty_span;

/* All zeros is an empty one. It may hold items of any type. */
typedef struct ty_buffer {
  void *data;
  size_t size, capacity; /* in bytes */
} ty_buffer;

/* Adds uninitialised bytes at the end, and returns them. NULL when out of memory. */
void *ty_buffer_extend(ty_context *ctx, ty_buffer *buffer, size_t bytes);
ty_status ty_buffer_append(ty_context *ctx, ty_buffer *buffer, const void *data, size_t bytes);
void ty_buffer_release(ty_context *ctx, ty_buffer *buffer);

static inline ty_span ty_buffer_text(const ty_buffer *buffer) {
  return (ty_span){buffer->data ? buffer->data : "", buffer->size};
}

static inline ty_span ty_span_part(ty_span text, size_t start, size_t end) {
  return (ty_span){text.bytes + start, end - start};
}

static inline ty_status ty_append_text(ty_context *ctx, ty_buffer *buffer, ty_span text) {
  return ty_buffer_append(ctx, buffer, text.bytes, text.size);
}

static inline ty_status ty_append_id(ty_context *ctx, ty_buffer *buffer, int32_t id) {
  return ty_buffer_append(ctx, buffer, &id, sizeof id);
}

#endif
