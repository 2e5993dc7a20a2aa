/* Host memory from the system. Large blocks are mapped, so that freeing one really gives it back. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/memory.h"

enum { MAP_FROM = 128 << 10, HUGE_PAGE = 2 << 20 };

static char *map(size_t bytes) {
  void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return data == MAP_FAILED ? NULL : data;
}

/* Matrix products walk large tensors by rows, which misses the TLB at every row of small pages. */
static char *map_huge(size_t bytes) {
  bytes = (size_t)ty_round_up((int64_t)bytes, sysconf(_SC_PAGESIZE));
  char *mapping = map(bytes + HUGE_PAGE);
  if (!mapping) return NULL;
  size_t before = -(uintptr_t)mapping % HUGE_PAGE;
  if (before) munmap(mapping, before);
  munmap(mapping + before + bytes, HUGE_PAGE - before);
  madvise(mapping + before, bytes, MADV_HUGEPAGE);
  return mapping + before;
}

void *ty_host_reserve(ty_device *device, size_t bytes) {
  (void)device;
  if (bytes < MAP_FROM) return aligned_alloc(TY_ALIGNMENT, bytes);
  if (bytes > PTRDIFF_MAX / 2) return NULL;
  return bytes < HUGE_PAGE ? map(bytes) : map_huge(bytes);
}

void ty_host_unreserve(ty_device *device, void *data, size_t bytes) {
  (void)device;
  if (bytes < MAP_FROM)
    free(data);
  else
    munmap(data, bytes);
}
