/* The private module `tycho.signals`, with which a training loop finishes its step after Ctrl-C or SIGTERM.
 * It is the program's, because a library may not take a host's signals. */
#include <signal.h>
#include <time.h>

#include "cli/cli.h"

enum { N_SIGNALS = 2 };
static const int numbers[N_SIGNALS] = {SIGINT, SIGTERM};

static struct sigaction previous[N_SIGNALS];
static int holders;
static volatile sig_atomic_t first_signal;
static double first_time; /* the handler's own */

/* A later signal ends the process, unless it follows at once: `timeout` and `make` pass on a signal that the
 * whole process group gets as well. */
static void on_signal(int number) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  double seconds = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
  if (!first_signal) {
    first_time = seconds;
    first_signal = number;
  } else if (seconds - first_time > 1) {
    (void)signal(number, SIG_DFL);
    (void)raise(number);
  }
}

/* The prompt takes Ctrl-C back after each line, and then holders that an error left behind no longer count.
 */
static int hold(lua_State *L) {
  (void)L;
  struct sigaction present;
  sigaction(SIGINT, NULL, &present);
  if (present.sa_handler != on_signal) holders = 0;
  if (holders++ > 0) return 0;
  first_signal = 0;
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
  sigfillset(&action.sa_mask);
  for (int i = 0; i < N_SIGNALS; i++) {
    sigaction(numbers[i], &action, &present);
    if (present.sa_handler != on_signal) previous[i] = present;
  }
  return 0;
}

static int release(lua_State *L) {
  (void)L;
  if (holders == 0 || --holders > 0) return 0;
  for (int i = 0; i < N_SIGNALS; i++) sigaction(numbers[i], &previous[i], NULL);
  return 0;
}

/* The number of the first signal since they were held, or nil. */
static int caught(lua_State *L) {
  int number = first_signal;
  if (number)
    lua_pushinteger(L, number);
  else
    lua_pushnil(L);
  return 1;
}

int ty_cli_open_signals(lua_State *L) {
  static const luaL_Reg functions[] = {{"hold", hold}, {"release", release}, {"caught", caught}, {0}};
  luaL_newlib(L, functions);
  return 1;
}
