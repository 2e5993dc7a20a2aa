/* Prints the bytes a second that N threads read from memory: bandwidth N
 * A processor fetches several streams faster than one, so this takes the best of a few counts. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { BYTES = 1 << 30, HUGE_PAGE = 1 << 21, MAX_STREAMS = 16, ROUNDS = 5, MAX_THREADS = 1024 };

typedef unsigned long long vector __attribute__((vector_size(32)));

struct share {
  const vector *data;
  long length, streams;
  unsigned long long result;
};

/* Two vectors are a cache line. */
static void *read_share(void *argument) {
  struct share *share = argument;
  long each = share->length / share->streams / 2 * 2;
  vector sum = {0};
  for (long i = 0; i < each; i += 2)
    for (long s = 0; s < share->streams; s++)
      sum += share->data[s * each + i] ^ share->data[s * each + i + 1];
  share->result = sum[0] + sum[1] + sum[2] + sum[3];
  return NULL;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Returns 0 if a thread could not start. */
static double rate_of(const vector *data, long count, long streams) {
  pthread_t threads[MAX_THREADS];
  struct share shares[MAX_THREADS];
  /* An odd length keeps the streams out of one another's cache sets. */
  long length = (BYTES / (long)sizeof(vector) / count / (2 * MAX_STREAMS) - 67) * 2 * MAX_STREAMS,
       started = 0;
  double start = now();
  for (; started < count; started++) {
    shares[started] = (struct share){data + started * length, length, streams, 0};
    if (pthread_create(&threads[started], NULL, read_share, &shares[started]) != 0) break;
  }
  for (long i = 0; i < started; i++) pthread_join(threads[i], NULL);
  return started == count ? (double)(count * length) * sizeof(vector) / (now() - start) : 0;
}

int main(int argc, char **argv) {
  long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
  vector *data = count < 1 || count > MAX_THREADS ? NULL : aligned_alloc(HUGE_PAGE, BYTES);
  if (!data) return EXIT_FAILURE;
  (void)madvise(data, BYTES, MADV_HUGEPAGE);
  memset(data, 1, BYTES);
  double best = 0;
  for (int round = 0; round < ROUNDS; round++) {
    for (long streams = 1; streams <= MAX_STREAMS; streams *= 2) {
      double rate = rate_of(data, count, streams);
      if (rate > best) best = rate;
    }
  }
  free(data);
  printf("%.0f\n", best);
  return best > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
