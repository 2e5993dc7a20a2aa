/* The Reduce ops, ArgMax and ArgMin. A long reduction is cut into segments, whose results are reduced in
 * turn: that spreads it over the threads, and keeps the rounding error of a sum small. */
#include "cpu/reduce.h"

#include <stdlib.h>

#include "cpu/lines.h"
#include "cpu/walk.h"

enum { IN, OUT }; /* the operands of the walks */
#define SEGMENT_ROWS 256

typedef struct reduction {
  ty_walk kept, reduced;
  ty_run in; /* its step is not used */
  ty_isa isa;
  ty_dtype working;
  ty_map_id combine; /* add, min or max */
  char *results;     /* [segments, kept.numel] */
  int64_t segment;   /* reduced positions */
  int64_t width;     /* kept positions a task */
  int64_t blocks;    /* tasks a segment */
} reduction;

static ty_fold *fold_of(const ty_maps *maps, ty_map_id combine) {
  if (combine == ty_map_add) return maps->sum;
  return combine == ty_map_min ? maps->min : maps->max;
}

static ty_run input_run(const reduction *job, const ty_walk *along, const ty_cursor *kept,
                        const ty_cursor *reduced) {
  return (ty_run){job->in.data + kept->offsets[IN] + reduced->offsets[IN], along->axes[0].steps[IN],
                  job->in.dtype};
}

/* One result, from runs along the reduced axes. */
static void fold_runs(const reduction *job, void *result, const ty_cursor *kept, ty_cursor *cursor,
                      int64_t count) {
  ty_fold *fold = fold_of(ty_maps_of(job->isa, job->working), job->combine);
  ty_chunk buffer;
  for (int64_t done = 0, n; done < count; done += n) {
    n = ty_cursor_run(cursor, &job->reduced, ty_min(count - done, TY_CHUNK));
    fold(result, done > 0,
         ty_stage(job->isa, input_run(job, &job->reduced, kept, cursor), n, job->working, &buffer), n);
    ty_cursor_advance(cursor, &job->reduced, n);
  }
}

/* `n` results at once, from runs along the kept axes. */
static void combine_runs(const reduction *job, ty_run results, int64_t n, const ty_cursor *kept,
                         ty_cursor *cursor, int64_t count) {
  ty_map *map = ty_maps_of(job->isa, job->working)->map[job->combine];
  ty_chunk buffer, running;
  for (int64_t i = 0; i < count; i++) {
    ty_run row = input_run(job, &job->kept, kept, cursor);
    if (i == 0) ty_convert(job->isa, ty_dense_run(&running, job->working), row, n);
    if (i > 0)
      map(&running, (const void *[]){&running, ty_stage(job->isa, row, n, job->working, &buffer)}, n);
    ty_cursor_advance(cursor, &job->reduced, 1);
  }
  ty_deliver(job->isa, results, &running, job->working, n);
}

/* Whether runs go along the reduced axes: when those are nearer in memory, unless that makes them very short.
 */
static bool folds(const reduction *job) {
  const ty_axis *kept = &job->kept.axes[0], *reduced = &job->reduced.axes[0];
  if (kept->length < 8 || reduced->length < 8) return reduced->length >= kept->length;
  return llabs(reduced->steps[IN]) <= llabs(kept->steps[IN]);
}

static void run_task(void *arg, int64_t task, int thread) {
  (void)thread;
  const reduction *job = arg;
  int64_t segment = task / job->blocks, first = task % job->blocks * job->width;
  int64_t count = ty_min(job->segment, job->reduced.numel - segment * job->segment);
  char *results = job->results + segment * job->kept.numel * ty_dtype_size(job->working);
  bool folding = folds(job);
  ty_cursor kept, start;
  ty_cursor_seek(&kept, &job->kept, first);
  ty_cursor_seek(&start, &job->reduced, segment * job->segment);
  for (int64_t left = ty_min(job->width, job->kept.numel - first), n; left > 0; left -= n) {
    n = folding ? 1 : ty_cursor_run(&kept, &job->kept, ty_min(left, TY_CHUNK));
    ty_run out = {results + kept.offsets[OUT], job->kept.axes[0].steps[OUT], job->working};
    ty_cursor cursor = start;
    if (folding)
      fold_runs(job, out.data, &kept, &cursor, count);
    else
      combine_runs(job, out, n, &kept, &cursor, count);
    ty_cursor_advance(&kept, &job->kept, n);
  }
}

/* Makes the job's input `count` dense arrays of results, `stride` elements apart. */
static void take_arrays(reduction *job, void *arrays, int64_t length, int64_t count, int64_t stride) {
  int64_t size = ty_dtype_size(job->working);
  job->in = ty_dense_run(arrays, job->working);
  ty_walk_start(&job->kept);
  ty_walk_add(&job->kept, &(ty_axis){length, {size, size}});
  ty_walk_start(&job->reduced);
  ty_walk_add(&job->reduced, &(ty_axis){count, {stride * size}});
}

/* Neither walk is empty. */
static ty_status run_passes(const ty_call *call, reduction *job, void *results) {
  for (;;) {
    bool folding = folds(job);
    job->segment = ty_min(folding ? TY_GRAIN : SEGMENT_ROWS, job->reduced.numel);
    job->width = ty_round_up(TY_GRAIN / job->segment, folding ? 1 : TY_CHUNK);
    job->blocks = ty_ceil_div(job->kept.numel, job->width);
    int64_t segments = ty_ceil_div(job->reduced.numel, job->segment), length = job->kept.numel;
    job->results =
        segments == 1 ? results : ty_scratch(call, (size_t)(segments * length * ty_dtype_size(job->working)));
    if (!job->results) return TY_FAILED;
    ty_parallel(call->ctx, segments * job->blocks, run_task, job);
    if (segments == 1) return TY_OK;
    take_arrays(job, job->results, length, segments, length);
  }
}

/* Divides the results by `divisor` unless that is 1. */
static ty_status reduce_into(const ty_call *call, reduction *job, const ty_tensor *out, int64_t divisor) {
  ty_tensor results;
  TY_TRY(ty_cpu_workspace(call, out, job->working, &results));
  TY_TRY(run_passes(call, job, results.data));
  ty_tensor count = {.data = &divisor, .dtype = TY_INT64};
  if (divisor == 1)
    ty_cpu_copy(out, &results);
  else
    ty_cpu_map(ty_map_div, job->working, out, (ty_tensor *[]){&results, &count}, 2);
  return TY_OK;
}

ty_status ty_cpu_sum_arrays(const ty_call *call, const ty_tensor *out, void *arrays, ty_dtype working,
                            int64_t count, int64_t stride) {
  if (out->numel == 0 || count == 0) {
    ty_cpu_fill(out, &(float){0}, TY_FLOAT32);
    return TY_OK;
  }
  reduction job = {.isa = ty_cpu_isa(call->device), .working = working, .combine = ty_map_add};
  take_arrays(&job, arrays, out->numel, count, stride);
  return reduce_into(call, &job, out, 1);
}

typedef struct reducer {
  ty_map_id combine;
  double of_nothing; /* an infinity saturates to the dtype's limit */
  bool averages;
} reducer;

static const reducer sum = {ty_map_add, 0}, mean = {ty_map_add, NAN, true}, least = {ty_map_min, INFINITY},
                     greatest = {ty_map_max, -INFINITY};

static ty_status reduce(const ty_call *call) {
  const reducer *how = ty_kernel_of(call)->detail;
  const ty_tensor *x = call->inputs[0], *out = call->outputs[0];
  if (x->numel == 0) {
    ty_cpu_fill(out, &(double){out->dtype == TY_BOOL ? how->of_nothing > 0 : how->of_nothing}, TY_FLOAT64);
    return TY_OK;
  }
  reduction job = {.in = ty_dense_run(x->data, x->dtype),
                   .isa = ty_cpu_isa(call->device),
                   .working = ty_working_dtype(x->dtype),
                   .combine = how->combine};
  ty_walk_start(&job.kept);
  ty_walk_start(&job.reduced);
  uint32_t axes = ty_reduced_axes(call);
  for (int axis = x->rank - 1; axis >= 0; axis--) {
    bool reduced = axes >> axis & 1;
    ty_axis next = {x->shape[axis],
                    {ty_step(x, axis), reduced ? 0 : job.kept.numel * ty_dtype_size(job.working)}};
    ty_walk_add(reduced ? &job.reduced : &job.kept, &next);
  }
  ty_walk_sort(&job.kept);
  ty_walk_sort(&job.reduced);
  return reduce_into(call, &job, out, how->averages ? job.reduced.numel : 1);
}

typedef struct search {
  const ty_maps *maps;
  ty_fold *fold;
  bool last;
  int64_t *positions;
} search;

static void search_line(const void *arg, const ty_line *line) {
  const search *job = arg;
  union {
    float f;
    double d;
    int64_t i;
  } extreme;
  job->fold(&extreme, false, line->in[0], line->length);
  job->positions[line->index] = job->maps->find(&extreme, job->last, line->in[0], line->length);
}

static ty_status find_extreme(const ty_call *call) {
  const reducer *how = ty_kernel_of(call)->detail;
  const ty_tensor *x = call->inputs[0];
  const ty_maps *maps = ty_maps_of(ty_cpu_isa(call->device), ty_working_dtype(x->dtype));
  search job = {maps, fold_of(maps, how->combine), call->attrs[TY_ARG_LAST].i != 0, call->outputs[0]->data};
  return ty_visit_lines(
      call,
      &(ty_lines){.in = {x}, .axis = ty_axis_attr(call, TY_ARG_AXIS), .visit = search_line, .arg = &job});
}

const ty_kernel ty_cpu_reduce_kernels[] = {
    {&ty_op_reduce_sum, reduce, .detail = &sum},
    {&ty_op_reduce_mean, reduce, .detail = &mean},
    {&ty_op_reduce_max, reduce, .detail = &greatest},
    {&ty_op_reduce_min, reduce, .detail = &least},
    {&ty_op_arg_max, find_extreme, .detail = &greatest},
    {&ty_op_arg_min, find_extreme, .detail = &least},
    {0},
};
