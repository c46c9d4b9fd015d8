# pytest runs everything, the cmocka programs too, and ends with "N passed, N failed".

JOBS ?= $(shell nproc)
pytest_on = MASSLINE_BUILD=$(abspath $1) $(PYTHON) -m pytest -q -n $(JOBS) $(PYTEST_FLAGS)

UNIT_SOURCES := $(wildcard tests/unit/test_*.c)
UNIT_SUPPORT := $(filter-out $(UNIT_SOURCES),$(wildcard tests/unit/*.c))
UNIT_TESTS = $(UNIT_SOURCES:tests/unit/%.c=$(BUILD)/tests/%)
UNIT_ARCHIVE = $(BUILD)/tests/libanalyzer.a

.PHONY: test test-programs test-tools test-sanitized test-full sanitized-programs

$(UNIT_ARCHIVE): $(filter-out %/main.o,$(ANALYZER_OBJECTS)) $(UNIT_SUPPORT:%.c=$(BUILD)/obj/%.o)
	$(call step,AR,$@) rm -f $@ && $(AR) qcs $@ $^

$(UNIT_TESTS): $(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o $(UNIT_ARCHIVE)
	$(call step,LINK,$@) $(LINK) $(SANITIZE) $^ -lcmocka $(ANALYZER_LIBS) -o $@

test-tools: | $(DEPS_GOALS)
	@$(PYTHON) -c 'import pytest, xdist' 2>/dev/null || \
		{ echo "The tests need pytest and xdist: run 'make test-deps'" >&2; exit 1; }

$(UNIT_SOURCES:%.c=$(BUILD)/obj/%.o): | test-tools

test-programs: test-tools all samples $(UNIT_TESTS)

test: test-programs ## run the unit and end-to-end tests
	@$(call pytest_on,$(BUILD))

# The runtimes are static because a shared one refuses to start after a preloaded library.
SANITIZED_BUILD = $(BUILD)/sanitized
SANITIZERS = -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer \
	-static-libasan -static-libubsan

sanitized-programs: | $(DEPS_GOALS)
	@$(MAKE) --no-print-directory BUILD=$(SANITIZED_BUILD) CC=gcc SANITIZE='$(SANITIZERS)' \
		test-programs

# No test expects this status, whereas many expect the sanitizers' usual 1.
test-sanitized: sanitized-programs ## run the analyzer's tests under ASan and UBSan
	@export ASAN_OPTIONS=exitcode=86 UBSAN_OPTIONS=exitcode=86:print_stacktrace=1; \
		$(call pytest_on,$(SANITIZED_BUILD)) -m 'not recorder'

test-full: test-programs test-sanitized ## run those, and the tests that need heavy tools
	@$(call pytest_on,$(BUILD)) -o 'python_files=heavy_test_*.py'

-include $(wildcard $(BUILD)/obj/tests/unit/*.d)

# libFuzzer on the readers. What it learns stays in build/fuzz/corpus, and what breaks a reader is
# saved as build/fuzz/crash-*; give that file to the program in build/fuzz/fuzzers to see it again.

FUZZ_SECONDS ?= 60
FUZZ_BUILD = $(BUILD)/fuzz
# clang's pointer-overflow check objects to adding 0 to the items of an empty array.
FUZZ_SANITIZERS = -O1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize=pointer-overflow \
	-fno-sanitize-recover=all
FUZZERS = $(patsubst tests/fuzz/fuzz_%.c,fuzzers/%,$(wildcard tests/fuzz/fuzz_*.c))

.PHONY: fuzz fuzz-programs

$(FUZZERS:%=$(BUILD)/%): $(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/fuzz_%.o \
		$(BUILD)/obj/tests/fuzz/exercise.o $(filter-out %/main.o,$(ANALYZER_OBJECTS))
	$(call step,LINK,$@) $(LINK) $(SANITIZE) -fsanitize=fuzzer $^ $(ANALYZER_LIBS) -o $@

fuzz-programs: | $(DEPS_GOALS)
	@$(MAKE) --no-print-directory BUILD=$(FUZZ_BUILD) CC=clang SANITIZE='$(FUZZ_SANITIZERS)' \
		$(FUZZERS:%=$(FUZZ_BUILD)/%)

fuzz: test-tools all fuzz-programs ## fuzz each reader for FUZZ_SECONDS (60)
	@FUZZ_SECONDS=$(FUZZ_SECONDS) $(call pytest_on,$(BUILD)) tests/fuzz/heavy_test_fuzz.py

# Without FUZZ_SECONDS, tests/fuzz/heavy_test_fuzz.py makes a short seeded pass.
test-full: fuzz-programs

-include $(wildcard $(BUILD)/obj/tests/fuzz/*.d)
