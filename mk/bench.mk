# make bench WORKLOADS=jq,loops TOOLS=massline,heaptrack,massif REPEATS=3 BENCH_FLAGS=--help

BENCH_PACKAGES += heaptrack jq perl python3 sqlite3 stockfish time valgrind zstd

.PHONY: bench

$(BUILD)/bench/%: tests/bench/%.c | $(TOOLCHAIN_CHECKED)
	$(call step,CC,$<) $(CC) -O2 -g -pthread $< -o $@

$(BUILD)/bench/%.so: tests/bench/%.c | $(TOOLCHAIN_CHECKED)
	$(call step,CC,$<) $(CC) -O2 -D_GNU_SOURCE -shared -fPIC $< -o $@

bench: all $(addprefix $(BUILD)/bench/,loop scale stopwatch.so) ## measure beside the peers
	@$(PYTHON) tests/bench/bench.py --build=$(BUILD) $(WORKLOADS:%=--workloads=%) \
		$(TOOLS:%=--tools=%) $(REPEATS:%=--repeats=%) $(BENCH_FLAGS)
