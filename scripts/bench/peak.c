/* Prints the float32 operations a second that N threads reach with multiply-adds alone: peak N */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif

enum { CHAINS = 12, TURNS = 20000000, ROUNDS = 9, MAX_THREADS = 1024 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

/* The chains are independent, so that they hide the instruction's latency. */
static void *spin(void *result) {
  vector sums[CHAINS], zero = {0}, factor = zero + 0.999f, term = zero + *(float *)result;
  for (int i = 0; i < CHAINS; i++) sums[i] = zero + (float)i;
  for (int turn = 0; turn < TURNS; turn++) {
#pragma GCC unroll 12
    for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + term;
  }
  for (int i = 0; i < CHAINS; i++) zero += sums[i];
  *(float *)result = zero[0];
  return NULL;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
  long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
  if (count < 1 || count > MAX_THREADS) return EXIT_FAILURE;
  pthread_t threads[MAX_THREADS];
  float results[MAX_THREADS];
  double best = 0;
  for (int round = 0; round < ROUNDS; round++) {
    double start = now();
    for (int i = 0; i < count; i++) {
      results[i] = 1;
      if (pthread_create(&threads[i], NULL, spin, &results[i]) != 0) return EXIT_FAILURE;
    }
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    double rate = 2.0 * LANES * CHAINS * TURNS * (double)count / (now() - start);
    if (rate > best) best = rate;
  }
  printf("%.0f\n", best);
  return EXIT_SUCCESS;
}
