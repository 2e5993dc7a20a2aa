/* How many processors the process may use. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/pool.h"

enum { PATH_BYTES = 1024 };

/* Reads up to two numbers from a small file. What is missing, or "max", reads as 0. */
static void read_pair(const char *folder, const char *name, int64_t *first, int64_t *second) {
  char path[2 * PATH_BYTES], line[64] = "", *rest = NULL;
  (void)snprintf(path, sizeof path, "/sys/fs/cgroup%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (file) {
    if (!fgets(line, sizeof line, file)) line[0] = '\0';
    (void)fclose(file);
  }
  *first = strtoll(line, &rest, 10);
  *second = strtoll(rest, NULL, 10);
}

static int64_t within_quota(int64_t processors, int64_t quota, int64_t period) {
  return quota > 0 && period > 0 ? ty_min(processors, ty_ceil_div(quota, period)) : processors;
}

/* The process's group in the unified hierarchy, or "" for its root. */
static void find_group(char *folder) {
  char line[PATH_BYTES];
  folder[0] = '\0';
  FILE *file = fopen("/proc/self/cgroup", "re");
  if (!file) return;
  while (fgets(line, sizeof line, file))
    if (strncmp(line, "0::", 3) == 0)
      (void)snprintf(folder, PATH_BYTES, "%.*s", (int)strcspn(line + 3, "\n"), line + 3);
  (void)fclose(file);
}

int ty_available_processors(void) {
  cpu_set_t mask;
  int64_t processors = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : TY_MAX_THREADS;
  int64_t quota = 0, period = 0, unused = 0;

  char folder[PATH_BYTES];
  find_group(folder);
  for (;;) { /* every ancestor's quota binds too */
    read_pair(folder, "cpu.max", &quota, &period);
    processors = within_quota(processors, quota, period);
    char *slash = strrchr(folder, '/');
    if (!slash) break;
    *slash = '\0';
  }
  read_pair("/cpu", "cpu.cfs_quota_us", &quota, &unused); /* version 1 */
  read_pair("/cpu", "cpu.cfs_period_us", &period, &unused);
  return (int)ty_min(within_quota(processors, quota, period), TY_MAX_THREADS);
}
