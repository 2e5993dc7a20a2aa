# The simulator shares no code with the rest of Tycho.
SIMULATOR_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard src/simulator/*.c))
PRODUCTS += $(BUILD)/libtycho-simulator.so

# Its loops over lanes must be vectorised. The prototypes of what it exports are in CUDA's headers, which it does without.
$(SIMULATOR_OBJECTS): TY_CFLAGS += -ftree-vectorize -fno-trapping-math -Wno-missing-prototypes

# Like a driver, it stays loaded, and its calls to itself never reach a real driver in the same process.
$(BUILD)/libtycho-simulator.so: $(SIMULATOR_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,nodelete -Wl,-Bsymbolic $^ -pthread -lm -o $@

# The specs call the driver through this Lua module.
TEST_PRODUCTS += $(BUILD)/spec/foreign.so
$(BUILD)/spec/foreign.so: $(BUILD)/obj/spec/simulator/foreign.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared $^ -ldl -o $@

-include $(SIMULATOR_OBJECTS:.o=.d)
