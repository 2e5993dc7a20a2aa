#include "formats/protobuf.h"

#include <inttypes.h>
#include <pb_decode.h>
#include <pb_encode.h>
#include <string.h>

void ty_wire_open(ty_wire_reader *reader, const ty_file *file) {
  reader->file = file;
  reader->end = file->size;
  reader->position = reader->window_start = reader->window_end = 0;
  reader->file_failed = false;
}

ty_status ty_wire_read_bytes(ty_wire_reader *reader, void *bytes, size_t count) {
  int64_t start = reader->position;
  reader->position += (int64_t)count;
  if (count > sizeof reader->window) return ty_file_read(reader->file, start, bytes, count);
  if (reader->position > reader->window_end) {
    int64_t length = ty_min(reader->file->size - start, sizeof reader->window);
    TY_TRY(ty_file_read(reader->file, start, reader->window, (size_t)length));
    reader->window_start = start;
    reader->window_end = start + length;
  }
  memcpy(bytes, reader->window + (start - reader->window_start), count);
  return TY_OK;
}

static bool feed(pb_istream_t *stream, pb_byte_t *bytes, size_t count) {
  ty_wire_reader *reader = stream->state;
  reader->file_failed = ty_wire_read_bytes(reader, bytes, count) != TY_OK;
  return !reader->file_failed;
}

static pb_istream_t rest_of_message(ty_wire_reader *reader) {
  return (pb_istream_t){
      .callback = feed, .state = reader, .bytes_left = (size_t)(reader->end - reader->position)};
}

ty_status ty_wire_refuse(const ty_wire_reader *reader, const char *reason) {
  return ty_file_fail(reader->file, TY_E_FILE_MALFORMED, "not valid ONNX at byte %" PRId64 ": %s",
                      reader->position, reason);
}

static ty_status refuse_overrun(const ty_wire_reader *reader) {
  if (reader->end < reader->file->size) return ty_wire_refuse(reader, "a field is longer than its message");
  return ty_file_fail(reader->file, TY_E_FILE_TRUNCATED,
                      "the file is cut short, or is not ONNX: the field at byte %" PRId64
                      " goes beyond its %" PRId64 " bytes",
                      reader->position, reader->file->size);
}

static ty_status explain(const ty_wire_reader *reader, const pb_istream_t *stream) {
  if (reader->file_failed) return TY_FAILED;
  if (strcmp(PB_GET_ERROR(stream), "end-of-stream") == 0) return refuse_overrun(reader);
  return ty_wire_refuse(reader, "an integer is too long");
}

ty_status ty_wire_read_value(ty_wire_reader *reader, ty_wire_field *field) {
  pb_istream_t stream = rest_of_message(reader);
  uint32_t narrow = 0;
  switch (field->type) {
  case PB_WT_32BIT:
    if (!pb_decode_fixed32(&stream, &narrow)) return explain(reader, &stream);
    field->value = narrow;
    return TY_OK;
  case PB_WT_64BIT: return pb_decode_fixed64(&stream, &field->value) ? TY_OK : explain(reader, &stream);
  case PB_WT_VARINT:
  case PB_WT_STRING:
    if (!pb_decode_varint(&stream, &field->value)) return explain(reader, &stream);
    return field->type == PB_WT_STRING && field->value > stream.bytes_left ? refuse_overrun(reader) : TY_OK;
  default: return ty_wire_refuse(reader, "a field has an unknown wire type");
  }
}

ty_status ty_wire_read_field(ty_wire_reader *reader, ty_wire_field *field) {
  pb_istream_t stream = rest_of_message(reader);
  bool at_end = false;
  if (!pb_decode_tag(&stream, &field->type, &field->number, &at_end)) return explain(reader, &stream);
  if (field->number == 0) return ty_wire_refuse(reader, "a field has the number 0");
  return ty_wire_read_value(reader, field);
}

ty_wire_bytes ty_wire_encode(const ty_wire_field *field) {
  ty_wire_bytes bytes = {0};
  pb_ostream_t stream = pb_ostream_from_buffer(bytes.at, sizeof bytes.at); /* fits any tag and value */
  uint32_t narrow = (uint32_t)field->value;
  pb_encode_tag(&stream, field->type, field->number);
  if (field->type == PB_WT_32BIT)
    pb_encode_fixed32(&stream, &narrow);
  else
    pb_encode_varint(&stream, field->value);
  bytes.count = stream.bytes_written;
  return bytes;
}
