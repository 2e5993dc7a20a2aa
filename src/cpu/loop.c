#include "cpu/loop.h"

#include <stdlib.h>

#include "cpu/walk.h"

#define FAR_APART 128 /* bytes */
#define SHORT_RUN 12

typedef struct loop {
  ty_walk walk;
  ty_axis across; /* a short axis that was taken out of the walk; each run is repeated along it */
  int64_t grain;  /* positions of the walk in a task */
  ty_isa isa;
  ty_map *map; /* NULL for a copy */
  ty_dtype working;
  int n_inputs;
  ty_run operands[TY_WALK_OPERANDS]; /* the output, then the inputs, along the innermost axis */
} loop;

/* One task's buffers. A stretched input is staged once for as long as its value stays. */
typedef struct stage {
  ty_chunk buffers[TY_WALK_OPERANDS];
  const char *repeated[TY_WALK_OPERANDS];
} stage;

static ty_run run_at(const loop *job, const ty_cursor *cursor, int64_t across, int operand) {
  return ty_run_shifted(job->operands[operand],
                        cursor->offsets[operand] + across * job->across.steps[operand]);
}

static const void *stage_input(const loop *job, stage *s, int operand, ty_run run, int64_t n) {
  if (run.step != 0) return ty_stage(job->isa, run, n, job->working, &s->buffers[operand]);
  if (s->repeated[operand] != run.data) {
    int64_t longest = ty_min(TY_CHUNK, job->walk.axes[0].length);
    ty_convert(job->isa, ty_dense_run(&s->buffers[operand], job->working), run, longest);
    s->repeated[operand] = run.data;
  }
  return &s->buffers[operand];
}

static void map_run(const loop *job, stage *s, const ty_cursor *cursor, int64_t across, int64_t n) {
  const void *inputs[TY_MAP_INPUTS];
  for (int k = 1; k <= job->n_inputs; k++)
    inputs[k - 1] = stage_input(job, s, k, run_at(job, cursor, across, k), n);
  ty_run out = run_at(job, cursor, across, 0);
  void *results = ty_staging(out, job->working, &s->buffers[0]);
  job->map(results, inputs, n);
  ty_deliver(job->isa, out, results, job->working, n);
}

static void run_task(void *arg, int64_t task, int thread) {
  (void)thread;
  const loop *job = arg;
  stage s;
  for (int k = 0; k < TY_WALK_OPERANDS; k++) s.repeated[k] = NULL;
  ty_cursor cursor;
  ty_cursor_seek(&cursor, &job->walk, task * job->grain);
  int64_t longest = job->map || job->across.length > 1 ? TY_CHUNK : job->grain;
  for (int64_t left = ty_min(job->grain, job->walk.numel - task * job->grain), n; left > 0; left -= n) {
    n = ty_cursor_run(&cursor, &job->walk, ty_min(left, longest));
    for (int64_t i = 0; i < job->across.length; i++) {
      if (job->map)
        map_run(job, &s, &cursor, i, n);
      else
        ty_convert(job->isa, run_at(job, &cursor, i, 0), run_at(job, &cursor, i, 1), n);
    }
    ty_cursor_advance(&cursor, &job->walk, n);
  }
}

/* A transposed input would have each element of a long run on a cache line, or a page, of its own. So where
 * the run's length allows, it is cut into tiles, and the axis along which the input is dense comes next. */
static void tile_transposition(ty_walk *walk, int operand, int64_t size) {
  ty_axis inner = walk->axes[0];
  if (inner.length <= TY_CHUNK || llabs(inner.steps[operand]) < FAR_APART || walk->rank == TY_MAX_RANK)
    return;
  int along = 1;
  while (along < walk->rank && walk->axes[along].steps[operand] != size) along++;
  int64_t width = TY_CHUNK;
  while (width >= TY_CHUNK / 4 && inner.length % width != 0) width--;
  if (along == walk->rank || width < TY_CHUNK / 4) return;

  ty_axis tiles = {.length = inner.length / width}, dense = walk->axes[along];
  for (int k = 0; k < TY_WALK_OPERANDS; k++) tiles.steps[k] = inner.steps[k] * width;
  walk->axes[along] = walk->axes[1];
  for (int i = walk->rank++; i > 2; i--) walk->axes[i] = walk->axes[i - 1];
  walk->axes[0].length = width;
  walk->axes[1] = dense;
  walk->axes[2] = tiles;
}

/* A very short run costs more to start than to do, so runs then go along the next axis. */
static ty_axis take_short_axis(ty_walk *walk) {
  ty_axis inner = walk->axes[0];
  if (walk->rank == 1 || inner.length > SHORT_RUN || walk->axes[1].length <= inner.length)
    return (ty_axis){.length = 1};
  walk->numel /= inner.length;
  walk->rank--;
  for (int i = 0; i < walk->rank; i++) walk->axes[i] = walk->axes[i + 1];
  return inner;
}

static void run_loop(loop *job, const ty_tensor *const *operands, int n_inputs) {
  const ty_tensor *out = operands[0];
  if (out->numel == 0) return;
  job->n_inputs = n_inputs;
  ty_walk_start(&job->walk);
  for (int back = 1; back <= out->rank; back++) {
    ty_axis axis = {.length = out->shape[out->rank - back]};
    for (int k = 0; k <= n_inputs; k++) {
      const ty_tensor *t = operands[k];
      int at = t->rank - back;
      if (at >= 0 && t->shape[at] != 1) axis.steps[k] = ty_step(t, at);
    }
    ty_walk_add(&job->walk, &axis);
  }
  ty_walk_sort(&job->walk);
  job->across = take_short_axis(&job->walk);
  job->grain = TY_GRAIN / job->across.length;
  for (int k = 1; k <= n_inputs && job->across.length == 1; k++)
    tile_transposition(&job->walk, k, ty_dtype_size(operands[k]->dtype));
  for (int k = 0; k <= n_inputs; k++)
    job->operands[k] = (ty_run){operands[k]->data, job->walk.axes[0].steps[k], operands[k]->dtype};
  job->isa = ty_cpu_isa(out->device);
  ty_parallel(ty_context_of(out), ty_ceil_div(job->walk.numel, job->grain), run_task, job);
}

static bool is_ready(const ty_tensor *t, ty_dtype working, int64_t numel) {
  return t->dense && t->dtype == working && t->numel == numel;
}

void ty_cpu_map(ty_map_id id, ty_dtype working, const ty_tensor *out, ty_tensor *const *inputs,
                int n_inputs) {
  ty_map *map = ty_maps_of(ty_cpu_isa(out->device), working)->map[id];
  const ty_tensor *operands[TY_WALK_OPERANDS] = {out};
  const void *arrays[TY_MAP_INPUTS];
  bool direct = out->numel <= TY_GRAIN && is_ready(out, working, out->numel);
  for (int k = 0; k < n_inputs; k++) {
    operands[k + 1] = inputs[k];
    arrays[k] = inputs[k]->data;
    direct = direct && is_ready(inputs[k], working, out->numel);
  }
  if (direct) {
    map(out->data, arrays, out->numel);
    return;
  }
  loop job; /* not zeroed: that would cost a small call as much as the rest */
  job.map = map;
  job.working = working;
  run_loop(&job, operands, n_inputs);
}

void ty_cpu_copy(const ty_tensor *out, const ty_tensor *in) {
  if (out->dense && in->dense && out->numel == in->numel) {
    if (out->data == in->data && out->dtype == in->dtype) return;
    if (out->numel <= TY_GRAIN) {
      ty_convert(ty_cpu_isa(out->device), ty_dense_run(out->data, out->dtype),
                 ty_dense_run(in->data, in->dtype), out->numel);
      return;
    }
  }
  loop job;
  job.map = NULL;
  run_loop(&job, (const ty_tensor *[]){out, in}, 1);
}

void ty_cpu_fill(const ty_tensor *out, const void *value, ty_dtype dtype) {
  uint64_t converted;
  ty_convert(ty_cpu_isa(out->device), ty_dense_run(&converted, out->dtype), ty_dense_run(value, dtype), 1);
  ty_cpu_copy(out, &(ty_tensor){.data = &converted, .dtype = out->dtype});
}

ty_tensor ty_cpu_array(const ty_tensor *like, void *data, ty_dtype dtype) {
  ty_tensor array = *like;
  array.data = data;
  array.dtype = dtype;
  array.dense = true;
  ty_dense_strides(array.shape, array.rank, array.strides);
  return array;
}

ty_status ty_cpu_workspace(const ty_call *call, const ty_tensor *out, ty_dtype working,
                           ty_tensor *workspace) {
  bool in_place = out->dtype == working || out->numel == 0;
  void *data = in_place ? out->data : ty_scratch(call, (size_t)(out->numel * ty_dtype_size(working)));
  if (!in_place && !data) return TY_FAILED;
  *workspace = ty_cpu_array(out, data, working);
  return TY_OK;
}
