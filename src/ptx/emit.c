/* Writes a module as PTX text. Each instruction ends with a comment that names the script's line. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ptx/forms.h"

enum { COMMENT_COLUMN = 56 };

typedef struct writer {
  char *text;
  size_t size, length; /* `length` counts what did not fit, too */
} writer;

static const struct {
  const char *type, *prefix;
} banks[TY_PTX_BANK_END] = {
    [TY_PTX_PREDICATES] = {"pred", "p"}, [TY_PTX_HALVES] = {"b16", "h"},  [TY_PTX_WORDS] = {"b32", "r"},
    [TY_PTX_LONG_WORDS] = {"b64", "rd"}, [TY_PTX_SINGLES] = {"f32", "f"}, [TY_PTX_DOUBLES] = {"f64", "fd"},
};

TY_PRINTF(2, 3) static void put(writer *w, const char *format, ...) {
  size_t room = w->length < w->size ? w->size - w->length : 0;
  va_list args;
  va_start(args, format);
  w->length += (size_t)vsnprintf(room ? w->text + w->length : NULL, room, format, args);
  va_end(args);
}

static void put_number(writer *w, ty_ptx_type type, ty_scalar number) {
  uint64_t bits = 0;
  ty_ptx_encode(type, number, &bits);
  switch (type) {
  case TY_PTX_F16:
  case TY_PTX_BF16: put(w, "0x%04" PRIX64, bits); break;
  case TY_PTX_F32: put(w, "0f%08" PRIX64, bits); break;
  case TY_PTX_F64: put(w, "0d%016" PRIX64, bits); break;
  case TY_PTX_S32: put(w, "%" PRId32, (int32_t)bits); break;
  default: put(w, bits > UINT32_MAX ? "0x%" PRIX64 : "%" PRIu64, bits);
  }
}

static void put_shared(writer *w, const ty_ptx_kernel *kernel, int64_t index) {
  if (ty_ptx_dynamic_bytes(kernel))
    put(w, "$shared+%" PRId64, kernel->shared.items[index].offset);
  else
    put(w, "$shared%" PRId64, index + 1);
}

static void put_operand(writer *w, const ty_ptx_kernel *kernel, const ty_ptx_instruction *in, int group,
                        uint32_t i) {
  const ty_ptx_operand *operand = ty_ptx_operand_at(kernel, in, group, i);
  if (operand->is_register) {
    const ty_ptx_register *reg = &kernel->registers.items[operand->reg];
    put(w, "%%%s%" PRIu32, banks[ty_ptx_type_table[reg->type].bank].prefix, reg->number);
    return;
  }
  char letter = in->form->signature[group];
  switch (letter) {
  case 'x': put(w, "%c", "xyz"[operand->number.i]); break;
  case 'l': put(w, "$L%" PRId64, operand->number.i); break;
  case 's': put_shared(w, kernel, operand->number.i); break;
  case 'a': put(w, "param_%s", kernel->parameters[operand->number.i].name); break;
  default: put_number(w, ty_ptx_letter_type(letter, in->type, in->other), operand->number);
  }
}

static void put_group(writer *w, const ty_ptx_kernel *kernel, const ty_ptx_instruction *in, int group) {
  uint32_t count = in->groups[group].count;
  bool braced = count > 1 || in->form->signature[group] == 'M';
  for (uint32_t i = 0; i < count; i++) {
    put(w, "%s", i ? ", " : braced ? "{" : "");
    put_operand(w, kernel, in, group, i);
  }
  if (braced) put(w, "}");
}

static void put_address(writer *w, const ty_ptx_kernel *kernel, const ty_ptx_instruction *in, int group) {
  put(w, "[");
  put_operand(w, kernel, in, group, 0);
  if (ty_scalar_to_double(ty_ptx_operand_at(kernel, in, group + 1, 0)->number) != 0) {
    put(w, "+");
    put_operand(w, kernel, in, group + 1, 0);
  }
  put(w, "]");
}

/* The first group that has one of these letters. */
static int group_with(const ty_ptx_instruction *in, const char *letters) {
  return (int)strcspn(in->form->signature, letters);
}

static void put_field(writer *w, const ty_ptx_kernel *kernel, const ty_ptx_instruction *in, char field) {
  const ty_ptx_type_info *type = &ty_ptx_type_table[in->type];
  switch (field) {
  case 't': put(w, "%s", type->name); break;
  case 'o': put(w, "%s", ty_ptx_type_name(in->other)); break;
  case 'b': put(w, "%s", type->bits); break;
  case 'm': put(w, "%s", type->bank == TY_PTX_HALVES ? type->bits : type->name); break;
  case 'c': put(w, "%" PRIu32, in->groups[0].count); break;
  case 'n': put(w, "%" PRIu32, 2 * in->groups[0].count); break;
  case 's':
    put(w, "%s",
        ty_ptx_register_at(kernel, in, group_with(in, "rw"), 0)->type == TY_PTX_U32 ? "shared" : "global");
    break;
  case 'v': {
    uint32_t count = in->groups[group_with(in, "vV")].count;
    if (count > 1) put(w, ".v%" PRIu32, count);
    break;
  }
  case 'd': {
    ty_ptx_type sum = ty_ptx_register_at(kernel, in, 0, 0)->type;
    put(w, "%s", ty_ptx_type_name(sum == TY_PTX_U32 ? TY_PTX_F16 : sum));
    break;
  }
  default: put_group(w, kernel, in, field - '0');
  }
}

static void put_instruction(writer *w, const ty_ptx_kernel *kernel, const ty_ptx_instruction *in) {
  size_t start = w->length;
  bool is_label = strcmp(in->form->name, "label") == 0;
  if (!is_label) put(w, "  ");
  for (const char *text = in->form->text; *text;) {
    size_t plain = strcspn(text, "$#");
    if (plain)
      put(w, "%.*s", (int)plain, text);
    else if (*text == '$')
      put_field(w, kernel, in, text[1]);
    else
      put_address(w, kernel, in, text[1] - '0');
    text += plain ? plain : 2;
  }
  int padding = (int)ty_max(COMMENT_COLUMN - (int64_t)(w->length - start), 1);
  if (!is_label) put(w, "%*s// %s", padding, "", kernel->origins.items[in->origin].text);
  put(w, "\n");
}

static void put_declarations(writer *w, const ty_ptx_kernel *kernel) {
  for (int bank = 0; bank < TY_PTX_BANK_END; bank++)
    if (kernel->bank_sizes[bank])
      put(w, "  .reg .%s %%%s<%" PRIu32 ">;\n", banks[bank].type, banks[bank].prefix,
          kernel->bank_sizes[bank]);
  for (size_t i = 0; i < kernel->shared.count && !ty_ptx_dynamic_bytes(kernel); i++) {
    const ty_ptx_shared *array = &kernel->shared.items[i];
    put(w, "  .shared .align %" PRId64 " .b8 $shared%zu[%" PRId64 "];\n", array->alignment, i + 1,
        array->bytes);
  }
}

static void put_kernel(writer *w, const ty_ptx_kernel *kernel) {
  if (ty_ptx_dynamic_bytes(kernel))
    put(w, "\n// Launch with %" PRId64 " bytes of dynamic shared memory.", kernel->shared_bytes);
  put(w, "\n.visible .entry %s(", kernel->name);
  for (int i = 0; i < kernel->n_parameters; i++) {
    const ty_ptx_parameter *parameter = &kernel->parameters[i];
    put(w, "%s\n  .param .%s param_%s", i ? "," : "",
        ty_ptx_type_name(parameter->is_pointer ? TY_PTX_U64 : parameter->type), parameter->name);
  }
  put(w, "\n)\n");
  const int64_t *threads = kernel->threads;
  if (threads[0])
    put(w, ".reqntid %" PRId64 ", %" PRId64 ", %" PRId64 "\n", threads[0], threads[1], threads[2]);
  put(w, "{\n");
  put_declarations(w, kernel);
  put(w, "\n");
  for (size_t i = 0; i < kernel->instructions.count; i++)
    put_instruction(w, kernel, &kernel->instructions.items[i]);
  put(w, "  ret;\n}\n");
}

/* The oldest ISA that has the target and every form, since a driver refuses one newer than itself. */
static const char *version_for(const char *target) {
  bool exact;
  int capability = ty_ptx_capability(target, &exact);
  if (capability == 88 || capability == 110) return "9.0";
  return capability > 90 ? "8.8" : capability == 90 ? "8.0" : "7.8";
}

size_t ty_ptx_emit(const ty_ptx_module *module, char *text, size_t size) {
  writer w = {text, size};
  put(&w, ".version %s\n.target %s\n.address_size 64\n", version_for(module->target), module->target);
  bool dynamic = false;
  for (size_t i = 0; i < module->kernels.count; i++)
    dynamic |= ty_ptx_dynamic_bytes(module->kernels.items[i]) > 0;
  if (dynamic) put(&w, "\n.extern .shared .align 1024 .b8 $shared[];\n");
  for (size_t i = 0; i < module->kernels.count; i++) put_kernel(&w, module->kernels.items[i]);
  return w.length;
}
