# The programs in samples/ are built as a user would build theirs.

SAMPLE_FLAGS = -O2 -g -pthread -Iinclude
SAMPLES = $(patsubst %,$(BUILD)/%,$(basename $(wildcard samples/*.c samples/*.cc)))

.PHONY: samples demo

samples: $(SAMPLES) $(BUILD)/samples/libgrid.so ## build the sample programs

$(BUILD)/samples/%: samples/%.c include/massline.h | $(TOOLCHAIN_CHECKED)
	$(call step,CC,$<) $(CC) $(SAMPLE_FLAGS) $< -o $@

$(BUILD)/samples/%: samples/%.cc include/massline.h | $(TOOLCHAIN_CHECKED)
	$(call step,CXX,$<) $(CXX) $(SAMPLE_FLAGS) $< -o $@

$(BUILD)/samples/libgrid.so: samples/planner/grid.c | $(TOOLCHAIN_CHECKED)
	$(call step,CC,$<) $(CC) $(SAMPLE_FLAGS) -shared -fPIC $< -o $@

demo: all samples ## profile a sample and show its report
	@mkdir -p $(BUILD)/demo
	$(COMMAND) run -q --massif-out-file=$(BUILD)/demo/spike $(BUILD)/samples/spike
	$(COMMAND) report $(BUILD)/demo/massline.spike.json
