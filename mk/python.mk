# --python: its sample, and the interpreters from conda-forge that tests and the benchmark run.

CONDA_ENVS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/massline
export CONDA_ENVS

# Debian's own is the fifth.
OTHER_PYTHONS = 3.10 3.12 3.13 3.14

PYTHON_HEADERS = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')

.PHONY: other-pythons memray bench-python

samples: $(BUILD)/samples/libgrid.so

$(BUILD)/samples/libgrid.so: samples/planner/grid.c | $(TOOLCHAIN_CHECKED)
	$(call step,CC,$<) $(CC) $(SAMPLE_FLAGS) -shared -fPIC $< -o $@

test-full-deps: other-pythons
bench-deps: memray

other-pythons:
	@$(foreach version,$(OTHER_PYTHONS), \
		scripts/install-conda.sh '$(CONDA_ENVS)/python$(version)' python=$(version) &&) true

memray:
	@scripts/install-conda.sh '$(CONDA_ENVS)/memray' python=3.12 memray

bench-python: all $(BUILD)/bench/stopwatch.so ## measure --python beside tracemalloc and memray
	@$(PYTHON) tests/bench/python_peers.py --build=$(BUILD) $(REPEATS:%=--repeats=%) $(BENCH_FLAGS)
