/* Tycho's public C interface. */
#ifndef TYCHO_H
#define TYCHO_H

#ifdef __cplusplus
extern "C" {
#endif

#define TY_VERSION "0.1.0"

#define TY_API __attribute__((visibility("default")))

/* What every call that can fail returns. */
typedef enum ty_status { TY_OK = 0, TY_FAILED = 1 } ty_status;

struct lua_State;

/* Opens the `tycho` module in a Lua 5.4 state and leaves it on the stack. It starts no thread and sets no
 * global. Pass it to `luaL_requiref`, or let `require "tycho"` find it in tycho.so. */
TY_API int luaopen_tycho(struct lua_State *L);

#ifdef __cplusplus
}
#endif

#endif
