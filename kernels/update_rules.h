/* The arithmetic of the optimizers' ops, written once for every device and dtype. It has no include guard.
 * Whoever includes it first defines:
 *
 *   TY_RULE                     the qualifiers of an inline function
 *   real                        one or several elements, with C's operators, also beside a rate
 *   place                       where they are; it has ty_update's `slots`, `rates` and `cautious`
 *   load(p, slot), store(p, slot, x)                 for a wide tensor
 *   load_narrow(p, slot), store_narrow(p, slot, x)   for a weight or a gradient
 *   round_narrow(p, x)          what store_narrow would keep of x
 *   root(x), larger(x, y)
 *   unless_negative(test, x)    x, or 0 where test < 0
 *
 * Each rule loads everything before it stores anything, so that a GPU has all its loads in flight at once. */

/* Adds `change` to the weight, and carries what rounding takes from it into the remainder. */
TY_RULE void move_weight(const place *p, real weight, real remainder, real change) {
  if (!p->slots[TY_SLOT_REMAINDER]) {
    store_narrow(p, TY_SLOT_WEIGHT, weight + change);
    return;
  }
  change = change + remainder;
  real moved = round_narrow(p, weight + change);
  store_narrow(p, TY_SLOT_WEIGHT, moved);
  store(p, TY_SLOT_REMAINDER, (weight - moved) + change);
}

TY_RULE real load_optional(const place *p, int slot) {
  real zero = {0};
  return p->slots[slot] ? load(p, slot) : zero;
}

TY_RULE real blend(const place *p, real old, real fresh) {
  return p->rates[TY_RATE_KEEP] * old + p->rates[TY_RATE_TAKE] * fresh;
}

TY_RULE void descend(const place *p, real weight, real remainder, real direction) {
  real decay = p->rates[TY_RATE_DECAY] * (weight + remainder);
  if (p->cautious) decay = unless_negative(direction * weight, decay);
  move_weight(p, weight, remainder, -p->rates[TY_RATE_STEP] * direction - decay);
}

TY_RULE void muon_directions(const place *p) {
  store(p, TY_BLEND_OUT, blend(p, load(p, TY_BLEND_MOMENTUM), load_narrow(p, TY_BLEND_GRADIENT)));
}

TY_RULE void muon_update(const place *p) {
  real weight = load_narrow(p, TY_SLOT_WEIGHT), remainder = load_optional(p, TY_SLOT_REMAINDER);
  real direction = load(p, TY_SLOT_DIRECTION);
  store(p, TY_SLOT_MOMENTUM, blend(p, load(p, TY_SLOT_MOMENTUM), load_narrow(p, TY_SLOT_GRADIENT)));
  descend(p, weight, remainder, direction);
}

TY_RULE void adamw_update(const place *p) {
  real weight = load_narrow(p, TY_SLOT_WEIGHT), remainder = load_optional(p, TY_SLOT_REMAINDER);
  real gradient = load_narrow(p, TY_SLOT_GRADIENT), peak = load_optional(p, TY_SLOT_PEAK);
  real momentum = blend(p, load(p, TY_SLOT_MOMENTUM), gradient);
  real taken = p->rates[TY_RATE_TAKE_ROOT] * gradient;
  real square = p->rates[TY_RATE_KEEP_SQUARE] * load(p, TY_SLOT_MEAN_SQUARE) + taken * taken;
  store(p, TY_SLOT_MOMENTUM, momentum);
  store(p, TY_SLOT_MEAN_SQUARE, square);
  if (p->slots[TY_SLOT_PEAK]) {
    square = larger(square, peak);
    store(p, TY_SLOT_PEAK, square);
  }
  descend(p, weight, remainder, momentum / (root(square) + p->rates[TY_RATE_EPS]));
}

TY_RULE void sgd_update(const place *p) {
  real weight = load_narrow(p, TY_SLOT_WEIGHT), remainder = load_optional(p, TY_SLOT_REMAINDER);
  real decay = p->rates[TY_RATE_DECAY] * (weight + remainder);
  real gradient = p->rates[TY_RATE_CLIP] * load_narrow(p, TY_SLOT_GRADIENT) + decay;
  real direction = p->rates[TY_RATE_OF_GRADIENT] * gradient;
  if (p->slots[TY_SLOT_MOMENTUM]) {
    real momentum = blend(p, load(p, TY_SLOT_MOMENTUM), gradient);
    store(p, TY_SLOT_MOMENTUM, momentum);
    direction = direction + p->rates[TY_RATE_OF_MOMENTUM] * momentum;
  }
  move_weight(p, weight, remainder, -p->rates[TY_RATE_STEP] * direction);
}

TY_RULE void average_update(const place *p) {
  real value = load_narrow(p, TY_SLOT_WEIGHT) + load_optional(p, TY_SLOT_REMAINDER);
  store(p, TY_SLOT_AVERAGE, blend(p, load(p, TY_SLOT_AVERAGE), value));
}
