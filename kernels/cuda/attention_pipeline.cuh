// The schedule that the Hopper attention passes share. A block stays on its multiprocessor and works through
// jobs. In a job, each computing warpgroup keeps one tile of rows, and one thread streams the other side's
// tiles to them all through a ring in shared memory, running ahead into the next job.
//
// Steps count down to zero, and the tiles on the causal diagonal come first. So a warpgroup that needs fewer
// steps than its neighbours sits out the first ones. A pass is a class with:
//
//   GROUPS, Kept, Stage      its computing warpgroups, what each keeps, and what a step streams
//   heads, length, steps     the extent of the kept side, and the steps that a tile of it needs
//   fetch_kept, fetch        start the copies
//   a constructor            moves a Kept into registers
//   start_scores, weigh      start a step's first products; turn them into weights
//   pack, start_sums         round the weights; start the products that use them
//   pin_sums, finish         see `pin`; write the results
#pragma once

#include "attention_rows.cuh"
#include "attention_sm90a.h"
#include "warpgroup.cuh"

using HopperParams = ty_hopper_attention_params;

// A position in a ring, and the parity of the number of laps made.
template <int DEPTH> struct Cursor {
  int index = 0, lap = 0;

  TY_DEVICE void advance() {
    if (++index < DEPTH) return;
    index = 0;
    lap ^= 1;
  }
};

// A queue from one writer to several warps, each of which must take and release every slot.
template <class Slot, int DEPTH> struct Ring {
  using Position = Cursor<DEPTH>;
  Slot slots[DEPTH];
  Barrier filled[DEPTH], released[DEPTH];

  TY_DEVICE void init(int warps) {
    for (int i = 0; i < DEPTH; i++) {
      filled[i].init(1);
      released[i].init(warps);
    }
  }

  // Calls copy(slot, barrier), which must start copies of `bytes` in all, once the slot is free.
  template <class Copy> TY_DEVICE void fill(Position &at, int bytes, Copy copy) {
    released[at.index].await(at.lap ^ 1);
    filled[at.index].arrive_expecting(bytes);
    copy(slots[at.index], filled[at.index]);
    at.advance();
  }

  TY_DEVICE int take(Position &at) {
    const int index = at.index;
    filled[index].await(at.lap);
    at.advance();
    return index;
  }

  TY_DEVICE void release(int index) {
    if (lane() == 0) released[index].arrive();
  }
};

template <class Pass> struct Shared {
  using KeptRing = Ring<typename Pass::Kept[Pass::GROUPS], Pass::KEPT_DEPTH>;
  static constexpr int SPARE =
      TY_HOPPER_SHARED_BYTES - sizeof(KeptRing) - Pass::GROUPS * sizeof(SwizzledTile);
  using StageRing = Ring<typename Pass::Stage, (SPARE - 2048) / sizeof(typename Pass::Stage)>;

  KeptRing kept;
  StageRing stages;
  SwizzledTile outgoing[Pass::GROUPS];
};

// GROUPS consecutive tiles of one head.
struct Job {
  int batch, head, first_tile;
  bool mirrored; // the warpgroups take the tiles in reverse, which evens out their work

  TY_DEVICE Place place(int member) const { return {batch, head, (first_tile + member) * TILE}; }
};

// Under a causal mask a block takes a head's jobs in pairs, a long one and a short one, so that all blocks
// finish together. Neighbouring blocks work on the same head, which therefore stays in the L2 cache.
template <class Pass, class Visit> TY_DEVICE void for_each_job(const Params &p, Visit visit) {
  const unsigned heads = Pass::heads(p),
                 jobs = (tiles_in(Pass::length(p)) + Pass::GROUPS - 1u) / Pass::GROUPS;
  const unsigned shares = p.causal ? (jobs + 1) / 2 : jobs;
#pragma unroll 1
  for (unsigned share = blockIdx.x; share < p.batch * heads * shares; share += gridDim.x) {
    const unsigned head = share / shares, near = share % shares, far = jobs - 1 - near;
    const int count = p.causal && near != far ? 2 : 1;
#pragma unroll 1
    for (int i = 0; i < count; i++)
      visit(Job{int(head / heads), int(head % heads), int(i ? near : far) * Pass::GROUPS, i == 1});
  }
}

template <class Pass> TY_DEVICE int job_steps(const Params &p, Job job) {
  return max(Pass::steps(p, job.first_tile), Pass::steps(p, job.first_tile + Pass::GROUPS - 1));
}

template <class Pass> TY_DEVICE void copy_jobs(const HopperParams &h, Shared<Pass> &shared) {
  typename Shared<Pass>::KeptRing::Position kept_at;
  typename Shared<Pass>::StageRing::Position stage_at;
  for_each_job<Pass>(h.attention, [&](Job job) {
    shared.kept.fill(kept_at, Pass::GROUPS * sizeof(typename Pass::Kept), [&](auto &kept, Barrier &done) {
      for (int i = 0; i < Pass::GROUPS; i++) Pass::fetch_kept(h, job.place(i), kept[i], done);
    });
    const int group = group_size(h.attention);
#pragma unroll 1
    for (int step = job_steps<Pass>(h.attention, job) - 1; step >= 0; step--)
      shared.stages.fill(stage_at, Pass::Stage::BYTES,
                         [&](auto &stage, Barrier &done) { Pass::fetch(h, job, group, step, stage, done); });
  });
}

// While the tensor cores add up one step, the warps weigh the scores of the next.
template <class Pass, class StageRing>
TY_DEVICE void run_steps(Pass &pass, int steps, StageRing &ring, typename StageRing::Position &at) {
  int current = ring.take(at);
  open_batch();
  pass.start_scores(ring.slots[current]);
  close_batch();
  await_batches<0>();
  pass.template weigh<true>(ring.slots[current], steps - 1);
  pass.template pack<true>();
  int next = steps > 1 ? ring.take(at) : 0;
#pragma unroll 1
  for (int step = steps - 2; step >= 0; step--) {
    const int previous = current;
    current = next;
    open_batch();
    pass.start_scores(ring.slots[current]);
    close_batch();
    pass.start_sums(ring.slots[previous]);
    close_batch();
    await_batches<1>();
    pass.template weigh<false>(ring.slots[current], step);
    // The branch in this wait also keeps ptxas from hoisting the one below over the weighing.
    if (step > 0) next = ring.take(at);
    await_batches<0>();
    pass.pin_sums();
    ring.release(previous);
    pass.template pack<false>();
  }
  open_batch();
  pass.start_sums(ring.slots[current]);
  close_batch();
  await_batches<0>();
  pass.pin_sums();
  ring.release(current);
}

template <class Pass> TY_DEVICE void compute_jobs(const Params &p, Shared<Pass> &shared, int group) {
  typename Shared<Pass>::KeptRing::Position kept_at;
  typename Shared<Pass>::StageRing::Position stage_at;
  for_each_job<Pass>(p, [&](Job job) {
    const int member = job.mirrored ? Pass::GROUPS - 1 - group : group;
    const int slot = shared.kept.take(kept_at);
    Pass pass(p, job.place(member), shared.kept.slots[slot][member]);
    __syncwarp();
    shared.kept.release(slot);

    const int steps = Pass::steps(p, job.first_tile + member);
#pragma unroll 1
    for (int idle = job_steps<Pass>(p, job) - steps; idle > 0; idle--)
      shared.stages.release(shared.stages.take(stage_at));
    run_steps(pass, steps, shared.stages, stage_at);
    pass.finish(shared.outgoing[group]);
  });
}

template <class Pass> TY_DEVICE void run_pass(const HopperParams &h) {
  // The registers that a block starts with, less the copying warpgroup's, shared out in multiples of 8.
  constexpr int AT_START = 512 / (Pass::GROUPS + 1) / 8 * 8, COPYING = Pass::GROUPS == 2 ? 40 : 32;
  constexpr int COMPUTING = (AT_START * (Pass::GROUPS + 1) - COPYING) / Pass::GROUPS / 8 * 8;
  static_assert(sizeof(Shared<Pass>) <= TY_HOPPER_SHARED_BYTES);
  extern __shared__ SwizzledTile memory[];
  Shared<Pass> &shared = *reinterpret_cast<Shared<Pass> *>(memory);

  if (threadIdx.x == 0) {
    shared.kept.init(4 * Pass::GROUPS);
    shared.stages.init(4 * Pass::GROUPS);
    fence_bulk_copies();
  }
  __syncthreads();
  // The shuffle shows the compiler that a whole warp takes the same branch.
  const int group = __shfl_sync(ALL_LANES, threadIdx.x / 128, 0);
  if (group == Pass::GROUPS) {
    shrink_registers<COPYING>();
    if (threadIdx.x % 128 == 0) copy_jobs(h, shared);
  } else {
    grow_registers<COMPUTING>();
    compute_jobs(h.attention, shared, group);
  }
}
