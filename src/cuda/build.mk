# The CUDA provider. Without nvcc, or with NVCC set to nothing, it holds no kernels and says so when asked.

NVCC ?= $(shell command -v nvcc || command -v /usr/local/cuda/bin/nvcc)
NVCC_FLAGS := -std=c++17 -Ikernels --Werror all-warnings

CUDA_NAMES := $(if $(NVCC),$(sort $(basename $(notdir $(wildcard kernels/cuda/*.cu)))))
CUDA_IMAGES := $(CUDA_NAMES:%=$(BUILD)/cuda/%)
OBJECTS += $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard src/cuda/*.c)) $(BUILD)/obj/cuda_images.o

# A file named *_sm90a.cu uses instructions that only Hopper has.
cuda_virtual = $(if $(filter %_sm90a,$1),compute_90a,compute_80)
cuda_chips = $(if $(filter %_sm90a,$1),sm_90a,sm_80 sm_90)

$(BUILD)/cuda/%.ptx: kernels/cuda/%.cu
	@mkdir -p $(@D)
	$(NVCC) $(NVCC_FLAGS) -arch=$(call cuda_virtual,$*) -MMD -MP -ptx $< -o $@

# Machine code is made from the very PTX that the simulator runs. The specs read ptxas's report.
$(BUILD)/cuda/%.fatbin: $(BUILD)/cuda/%.ptx src/cuda/build.mk
	$(NVCC) $(foreach chip,$(call cuda_chips,$*),-gencode arch=$(call cuda_virtual,$*),code=$(chip)) \
	  -Xfatbin -compress-all -Xptxas -v -fatbin $< -o $@ 2> $(@:.fatbin=.report) || { cat $(@:.fatbin=.report); false; }

$(BUILD)/generated/cuda_images.list: always
	@mkdir -p $(@D)
	@echo '$(CUDA_NAMES)' | cmp -s - $@ || echo '$(CUDA_NAMES)' > $@

$(BUILD)/generated/cuda_images.c: scripts/embed-cuda.lua $(BUILD)/generated/cuda_images.list \
    $(CUDA_IMAGES:=.ptx) $(CUDA_IMAGES:=.fatbin)
	$(LUA) scripts/embed-cuda.lua $(CUDA_IMAGES) > $@

$(BUILD)/obj/cuda_images.o: $(BUILD)/generated/cuda_images.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

-include $(CUDA_IMAGES:=.d)
