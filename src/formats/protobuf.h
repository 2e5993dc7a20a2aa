/* The Protocol Buffers wire format, which ONNX files are in. nanopb reads and writes the values; this gives
 * it a file to read from. A reader allocates nothing, and can pass over a payload without reading it. */
#ifndef TY_FORMATS_PROTOBUF_H
#define TY_FORMATS_PROTOBUF_H

#include <pb.h>

#include "formats/file.h"

typedef struct ty_wire_reader {
  const ty_file *file;
  int64_t position;
  int64_t end; /* of the message that is being read; the caller moves it */
  int64_t window_start, window_end;
  bool file_failed;
  uint8_t window[1 << 14];
} ty_wire_reader;

/* One field, or one item of a packed list. */
typedef struct ty_wire_field {
  uint32_t number;
  pb_wire_type_t type;
  uint64_t value; /* the integer, the bits of a float, or the length of the payload that follows */
} ty_wire_field;

/* Starts at the first byte of a file that is one message. */
void ty_wire_open(ty_wire_reader *reader, const ty_file *file);

/* Reads a tag and its value. A payload is left unread, and lies within the message. */
ty_status ty_wire_read_field(ty_wire_reader *reader, ty_wire_field *field);

/* Reads a value of `field->type` that has no tag. */
ty_status ty_wire_read_value(ty_wire_reader *reader, ty_wire_field *field);

ty_status ty_wire_read_bytes(ty_wire_reader *reader, void *bytes, size_t count);

/* Fails as Malformed, with the reader's position. */
ty_status ty_wire_refuse(const ty_wire_reader *reader, const char *reason);

typedef struct ty_wire_bytes {
  size_t count;
  uint8_t at[16];
} ty_wire_bytes;

/* A field's tag and value, without a payload. Its type is not PB_WT_64BIT. */
ty_wire_bytes ty_wire_encode(const ty_wire_field *field);

#endif
