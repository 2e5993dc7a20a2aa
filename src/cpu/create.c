/* The ops that make a tensor from nothing: constants, ranges and random draws. */
#include "cpu/loop.h"
#include "philox.h"

#define CHUNKS_A_TASK 16

static ty_status constant_of_shape(const ty_call *call) {
  const ty_tensor *value = call->attrs[0].given ? call->attrs[0].tensor : NULL;
  if (value)
    ty_cpu_fill(call->outputs[0], value->data, value->dtype);
  else
    ty_cpu_fill(call->outputs[0], &(float){0}, TY_FLOAT32);
  return TY_OK;
}

typedef struct sequence {
  /* Writes a whole number of draws that cover `n` elements from `first` on, as float64 or int64. */
  void (*make)(const struct sequence *job, ty_chunk *chunk, int64_t first, int64_t n);
  const ty_tensor *out;
  ty_scalar a, b;
  ty_random random;
} sequence;

static void make_task(void *arg, int64_t task, int thread) {
  (void)thread;
  const sequence *job = arg;
  const ty_tensor *out = job->out;
  int64_t first = task * CHUNKS_A_TASK * TY_CHUNK, end = ty_min(first + CHUNKS_A_TASK * TY_CHUNK, out->numel);
  for (ty_chunk chunk; first < end; first += TY_CHUNK) {
    int64_t n = ty_min(TY_CHUNK, end - first);
    job->make(job, &chunk, first, n);
    ty_convert(ty_cpu_isa(out->device), ty_run_after(ty_dense_run(out->data, out->dtype), first),
               ty_dense_run(&chunk, ty_is_float(out->dtype) ? TY_FLOAT64 : TY_INT64), n);
  }
}

static ty_status make_sequence(const ty_call *call, sequence *job) {
  job->out = call->outputs[0];
  ty_parallel(call->ctx, ty_ceil_div(job->out->numel, CHUNKS_A_TASK * TY_CHUNK), make_task, job);
  return TY_OK;
}

static void make_range(const sequence *job, ty_chunk *chunk, int64_t first, int64_t n) {
  for (int64_t i = 0; i < n; i++) {
    if (job->a.is_float)
      chunk->doubles[i] = job->a.f + (double)(first + i) * job->b.f;
    else
      chunk->unsigneds[i] = (uint64_t)job->a.i + (uint64_t)(first + i) * (uint64_t)job->b.i;
  }
}

static ty_status range(const ty_call *call) {
  return make_sequence(call, &(sequence){make_range, .a = ty_value_at(call->inputs[0], 0),
                                         .b = ty_value_at(call->inputs[2], 0)});
}

static ty_draw draw_at(const sequence *job, int64_t index) {
  return ty_philox(job->random.seed, job->random.stream, (uint64_t)index);
}

static void make_uniform(const sequence *job, ty_chunk *chunk, int64_t first, int64_t n) {
  ty_uniform span = ty_uniform_between((int)job->out->dtype, job->a.f, job->b.f);
  int each = job->out->dtype == TY_FLOAT64 ? 2 : 4;
  for (int64_t i = 0, index = first / each; i < n; i += each) {
    ty_draw draw = draw_at(job, index++);
    for (int k = 0; k < each; k++)
      chunk->doubles[i + k] = ty_uniform_value(span, each == 2 ? ty_unit_double(ty_draw_half(draw, k))
                                                               : ty_unit_float(draw.words[k]));
  }
}

static void make_normal(const sequence *job, ty_chunk *chunk, int64_t first, int64_t n) {
  int each = job->out->dtype == TY_FLOAT64 ? 2 : 4;
  for (int64_t i = 0, index = first / each; i < n; i += each) {
    ty_draw draw = draw_at(job, index++);
    double *values = &chunk->doubles[i];
    if (each == 2) {
      ty_normal_doubles(ty_draw_half(draw, 0), ty_draw_half(draw, 1), values);
    } else {
      float pairs[4];
      ty_normal_floats(draw.words[0], draw.words[1], pairs);
      ty_normal_floats(draw.words[2], draw.words[3], pairs + 2);
      for (int k = 0; k < 4; k++) values[k] = pairs[k];
    }
    for (int k = 0; k < each; k++) values[k] = job->a.f + job->b.f * values[k];
  }
}

static void make_integers(const sequence *job, ty_chunk *chunk, int64_t first, int64_t n) {
  for (int64_t i = 0; i < n; i += 2) {
    ty_draw draw = draw_at(job, (first + i) / 2);
    for (int k = 0; k < 2; k++)
      chunk->signeds[i + k] = ty_random_integer(job->a.i, job->b.i, ty_draw_half(draw, k));
  }
}

static ty_status draw_floats(const ty_call *call) {
  return make_sequence(call, &(sequence){call->op == &ty_op_random_normal ? make_normal : make_uniform,
                                         .a = ty_scalar_float(call->attrs[TY_RANDOM_A].f),
                                         .b = ty_scalar_float(call->attrs[TY_RANDOM_B].f),
                                         .random = ty_random_of(call)});
}

static ty_status draw_integers(const ty_call *call) {
  return make_sequence(call, &(sequence){make_integers, .a = ty_scalar_int(call->attrs[TY_RANDOM_A].i),
                                         .b = ty_scalar_int(call->attrs[TY_RANDOM_B].i),
                                         .random = ty_random_of(call)});
}

const ty_kernel ty_cpu_create_kernels[] = {
    {&ty_op_constant_of_shape, constant_of_shape},
    {&ty_op_range, range},
    {&ty_op_random_uniform, draw_floats},
    {&ty_op_random_normal, draw_floats},
    {&ty_op_random_int, draw_integers},
    {0},
};
