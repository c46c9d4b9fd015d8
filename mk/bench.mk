# make bench WORKLOADS=jq,loops TOOLS=massline,heaptrack,massif REPEATS=3 BENCH_FLAGS=--help
# make bench WORKLOADS=heavy,loops PARTS=time REPEATS=3 BENCH_FLAGS=--once=heaptrack
# make bench WORKLOADS=python,true TOOLS=massline EARLIER=../release/build   beside another build
# make bench PARTS=check   compares the two unwinders on every program

.PHONY: bench bench-types bench-leaks bench-attach bench-python bench-readings bench-scrapes bench-regions

$(BUILD)/bench/%: tests/bench/%.c | $(TOOLCHAIN_CHECKED)
	$(call step,CC,$<) $(CC) -O2 -g -pthread $< -o $@

$(BUILD)/bench/%: tests/bench/%.cc | $(TOOLCHAIN_CHECKED)
	$(call step,CXX,$<) $(CXX) -O2 -g $< -o $@

$(BUILD)/bench/%.so: tests/bench/%.c | $(TOOLCHAIN_CHECKED)
	$(call step,CC,$<) $(CC) -O2 -D_GNU_SOURCE -shared -fPIC $< -o $@

$(BUILD)/bench/%: tests/bench/%.cc | $(TOOLCHAIN_CHECKED)
	$(call step,CXX,$<) $(CXX) -std=c++17 -O2 -g -pthread $< -o $@

$(BUILD)/bench/%: tests/bench/%.rs
	$(call step,RUST,$<) MAKEFLAGS= rustc --edition=2021 -O -g $< -o $@

BENCH_PROGRAMS = churn expressions loop queues scale stopwatch.so

bench: all $(addprefix $(BUILD)/bench/,$(BENCH_PROGRAMS)) ## measure beside the peers
	@$(PYTHON) tests/bench/bench.py --build=$(BUILD) $(WORKLOADS:%=--workloads=%) \
		$(TOOLS:%=--tools=%) $(PARTS:%=--parts=%) $(REPEATS:%=--repeats=%) \
		$(EARLIER:%=--earlier=%) $(BENCH_FLAGS)

bench-leaks: all $(addprefix $(BUILD)/bench/,graph_heap stopwatch.so) ## measure the leak check
	@$(PYTHON) tests/bench/leak_check.py --build=$(BUILD) $(REPEATS:%=--repeats=%) $(BENCH_FLAGS)

bench-attach: all $(BUILD)/bench/ticking ## measure attach, and allocators inside the executable
	@$(PYTHON) tests/bench/attach.py --build=$(BUILD) $(PARTS:%=--parts=%) $(REPEATS:%=--repeats=%)

bench-python: all $(BUILD)/bench/stopwatch.so ## measure --python beside tracemalloc and memray
	@$(PYTHON) tests/bench/python_peers.py --build=$(BUILD) $(REPEATS:%=--repeats=%) $(BENCH_FLAGS)

bench-types: all $(BUILD)/bench/typed_heap ## measure what types add to finishing and inspecting
	@$(PYTHON) tests/bench/type_costs.py --build=$(BUILD) $(REPEATS:%=--repeats=%) $(BENCH_FLAGS)

bench-readings: all $(BUILD)/bench/resident_shapes ## measure the readings of resident pages
	@$(PYTHON) tests/bench/readings.py --build=$(BUILD) $(REPEATS:%=--repeats=%) $(BENCH_FLAGS)

bench-regions: all ## count the instructions that regions cost
	@$(PYTHON) tests/bench/region_costs.py $(BUILD)

bench-scrapes: all ## scrape a sampled redis 100,000 times
	@$(PYTHON) tests/bench/scrapes.py --build=$(BUILD) $(REPEATS:%=--repeats=%) $(BENCH_FLAGS)
