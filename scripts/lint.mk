# `make lint` checks every source file, and `make lint FILES="a.c b.lua"` some. `make format` rewrites them.

LINTED := $(shell find $(or $(FILES),.ci src kernels lua scripts spec) -type f -not -name '*.pyc' | sort)
LINTED_C := $(filter %.c,$(LINTED))
LINTED_C_FAMILY := $(filter %.c %.h %.cu %.cuh,$(LINTED))
LINTED_LUA := $(filter %.lua,$(LINTED))
LINTED_PYTHON := $(filter %.py,$(LINTED))
LINTED_SHELL = $(shell grep -lE '^\#!.*sh$$' $(LINTED) /dev/null)

# scripts/setup installs here the tools that the system has no package for.
TOOLS ?= $(abspath $(BUILD))/tools
LINTERS := lint-clang-format lint-luacheck lint-stylua lint-types lint-python lint-shell lint-warnings lint-tidy
TIDY_TARGETS := $(LINTED_C:%=tidy/%)

.PHONY: lint format $(LINTERS) $(TIDY_TARGETS)
format $(LINTERS): export PATH := $(TOOLS)/lua/bin:$(TOOLS)/python/bin:$(PATH)

lint:
	@TOOLS=$(TOOLS) scripts/setup lint
	@+$(SUBMAKE) --keep-going --output-sync $(LINTERS)
	@echo "lint: $(words $(LINTED)) files are clean"

format:
	@TOOLS=$(TOOLS) scripts/setup lint
	@$(if $(LINTED_C_FAMILY),clang-format -i $(LINTED_C_FAMILY))
	@$(if $(LINTED_LUA),$(LUA) scripts/stylua.lua $(LINTED_LUA))
	@$(if $(LINTED_PYTHON),ruff check -q --select I --fix $(LINTED_PYTHON) && ruff format -q $(LINTED_PYTHON))

lint-clang-format:
	@$(if $(LINTED_C_FAMILY),clang-format --dry-run --Werror $(LINTED_C_FAMILY))

lint-luacheck:
	@$(if $(LINTED_LUA),luacheck -q --no-color --formatter plain $(LINTED_LUA))

lint-stylua:
	@$(if $(LINTED_LUA),$(LUA) scripts/stylua.lua --check $(LINTED_LUA))

# The server checks the whole project at once. Specs carry no types.
lint-types:
	@$(if $(filter-out spec/%,$(LINTED_LUA)),mkdir -p $(BUILD)/luals && \
	  lua-language-server --check . --checklevel Warning --logpath $(BUILD)/luals --metapath $(BUILD)/luals/meta \
	    > $(BUILD)/luals/report || { tr '\r' '\n' < $(BUILD)/luals/report | grep -vE '^[ >=]*([0-9]+/|$$)'; false; })

# Each folder of scripts/ is a program of its own, and may import the benchmarks' modules.
PYTHON_PROGRAMS = $(sort $(foreach file,$(LINTED_PYTHON),scripts/$(word 2,$(subst /, ,$(file)))))
lint-python:
	@$(if $(LINTED_PYTHON),ruff check -q $(LINTED_PYTHON) && ruff format -q --check $(LINTED_PYTHON))
	@$(foreach program,$(PYTHON_PROGRAMS),(cd $(program) && MYPYPATH=../bench mypy --no-error-summary \
	  --config-file ../../.mypy.ini --cache-dir $(abspath $(BUILD))/mypy/$(program) .) &&) true

lint-shell:
	@$(if $(LINTED_SHELL),shellcheck $(LINTED_SHELL))

# Some warnings need the optimiser, so this is a real build. nvcc's warnings are errors in every build.
VECTOR_SOURCES = $(filter $(VECTOR_KERNELS:%=kernels/cpu/%.c),$(LINTED_C))
LINTED_OBJECTS = $(patsubst %.c,$(BUILD)/lint/obj/%.o,$(filter-out $(VECTOR_SOURCES),$(LINTED_C)) \
  $(VECTOR_SOURCES:kernels/cpu/%=isa/baseline/%))
lint-warnings:
	@+$(if $(LINTED_C),$(MAKE) -s BUILD=$(BUILD)/lint CFLAGS='-O2 -Werror' NVCC= $(if $(FILES),$(LINTED_OBJECTS),all))

lint-tidy: $(TIDY_TARGETS)

# The analyzer's paths for each function. Its default takes several times as long.
TIDY_BUDGET := -Xclang -analyzer-config -Xclang max-nodes=40000
TIDY_ISA = $(if $(filter x86_64,$(shell uname -m)),avx2,baseline)
$(TIDY_TARGETS): tidy/%:
	@report=$$(clang-tidy --quiet $* -- $(TY_CPPFLAGS) -std=c11 $(TIDY_BUDGET) \
	  $(if $(filter $*,$(VECTOR_SOURCES)),-DTY_ISA=$(TIDY_ISA) $(ISA_DEFINES_$(TIDY_ISA)) $(ISA_FLAGS_$(TIDY_ISA))) \
	  2>&1) || { printf '%s\n' "$$report" | grep -A2 -E 'error|Error'; false; }
