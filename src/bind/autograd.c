#include "bind/bind.h"

/* backward(t, gradient, { retain_graph }). Without a gradient the settings may come second. */
static int backward(lua_State *L) {
  ty_lua_take(L, 3);
  ty_tensor *root = ty_lua_tensor(L, 1, "the input");
  if (lua_istable(L, 2) && lua_isnil(L, 3)) lua_rotate(L, 2, 1);
  ty_tensor *seed = lua_isnil(L, 2) ? NULL : ty_lua_tensor(L, 2, "the gradient");
  ty_lua_settings(L, 3, TY_KEYS("retain_graph"));
  bool retain_graph = ty_lua_boolean_setting(L, 3, "retain_graph", false);
  ty_lua_context_to_write(L);
  if (ty_backward_from(root, seed, retain_graph) != TY_OK) ty_lua_raise(L);
  return 0;
}

void ty_lua_open_autograd(lua_State *L) {
  static const ty_lua_function methods[] = {{"backward", backward}, {0}};
  ty_lua_set_functions(L, TY_LUA_METHODS, methods);
}
