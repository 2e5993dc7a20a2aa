# The tasks beyond building. Each first runs scripts/setup, which does nothing when all is installed.

# The build runs in a second make, which sees what the set-up has just installed.
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
SUBMAKE = $(MAKE) --no-print-directory $(JOBS)

.PHONY: test test-products

# `make test SPECS=spec/nn_spec.lua` runs some files, and BUSTED_FLAGS=--filter=WORD some specs.
test:
	@scripts/setup test
	@+$(SUBMAKE) test-products
	@TYCHO_BUILD=$(abspath $(BUILD)) LUA_CPATH='$(abspath $(BUILD))/?.so;;' \
	  $(LUA) "$$(command -v busted)" $(BUSTED_FLAGS) $(SPECS)

# Expanded late, since other parts add to TEST_PRODUCTS after this file is read.
.SECONDEXPANSION:
test-products: all $$(TEST_PRODUCTS)
	@:
