# `make lint FILES="a.c b.py"` checks just those files. Every warning is an error.

LINT_FOLDERS = $(wildcard adapters analyzer common include packaging preload samples scripts tests)
FILES = .ci/run $(sort $(shell find $(LINT_FOLDERS) -type f))

lint_sources = $(filter %.c %.cc,$(filter-out $(FOREIGN),$(FILES)))
layered_files = $(filter analyzer/% common/% include/% preload/%,$(filter %.c %.h %.S,$(FILES)))
lint_with = $(if $2,@echo '  LINT $(firstword $1)'; $1 $2)

PYTHON_HEADERS = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')

# The programs that tests profile. They leak, crash, and ask for odd sizes on purpose.
is_profiled = $(filter-out tests/unit/% tests/fuzz/fuzz_% tests/fuzz/exercise.c,$(filter tests/%,$1))
PROFILED_CHECKS = --checks='-clang-analyzer-unix.Malloc, -clang-analyzer-cplusplus.NewDeleteLeaks, \
	-clang-analyzer-optin.portability.UnixAPI, -bugprone-exception-escape, \
	-bugprone-signal-handler, -cert-env33-c, -performance-inefficient-vector-operation'

# Those and the samples are built as users build theirs, with the compiler's own standard.
lint_flags = $(if $(call is_profiled,$1)$(filter samples/%,$1), \
	$(if $(filter tests/python/%,$1),-isystem $(PYTHON_HEADERS)) \
	-D_GNU_SOURCE -I. -Iinclude -Itests/harness -Wall -Wextra \
	$(if $(filter %.cc,$1),-std=gnu++17 -fsized-deallocation), \
	$(LANGUAGE) $(WARNINGS) $(if $(filter preload/%,$1),$(filter-out -Wp%,$(PRELOAD_FLAGS))))

LINT_STEPS = $(lint_sources:%=lint/%)
.PHONY: lint lint-steps lint-layers lint-format lint-python lint-shell lint-script $(LINT_STEPS)

lint: | $(TOOLCHAIN_CHECKED) ## check layers, formatting, warnings and types
	@$(MAKE) --no-print-directory --keep-going --output-sync \
		$(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS)) lint-steps

lint-steps: lint-layers lint-format lint-python lint-shell lint-script $(LINT_STEPS)

lint-layers:
	$(call lint_with,scripts/check-layers.py docs/ARCHITECTURE.md,$(layered_files))

lint-format:
	$(call lint_with,clang-format --dry-run --Werror,$(filter %.c %.cc %.h,$(FILES)))

lint-python:
	$(call lint_with,flake8,$(filter %.py,$(FILES)))

lint-shell:
	$(call lint_with,shellcheck --external-sources,$(filter %.sh %.bash .ci/run,$(FILES)))

lint-script:
	$(call lint_with,tsc --allowJs --checkJs --noEmit --strict --target es2020 \
		--typeRoots /nonexistent,$(filter analyzer/%.js,$(FILES)))

# Paths that the static analyzer follows in each function. Its default takes five times as long.
TIDY_BUDGET = -Xclang -analyzer-config -Xclang max-nodes=20000

# The static analyzer is faster on huge pages.
$(LINT_STEPS): export GLIBC_TUNABLES = glibc.malloc.hugetlb=1

# gcc gives some warnings only when it optimises. clang-tidy reports clang's warnings as well.
$(LINT_STEPS): lint/%:
	@gcc $(call lint_flags,$*) -O2 -Werror -S -o /dev/null $*
	@found=$$(clang-tidy --quiet $(if $(call is_profiled,$*),$(PROFILED_CHECKS)) $* -- \
		$(call lint_flags,$*) $(TIDY_BUDGET) 2>&1) || \
		{ echo "$$found"; exit 1; }

# As a system header, mpi.h is not ours to check.
lint/tests/docs/workflow_ranks.c: export C_INCLUDE_PATH = \
	$(subst $() ,:,$(strip $(shell mpicc --showme:incdirs)))
