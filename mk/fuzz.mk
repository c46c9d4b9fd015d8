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
	@FUZZ_SECONDS=$(FUZZ_SECONDS) $(call pytest_on,$(BUILD)) tests/full/test_fuzz.py

# Without FUZZ_SECONDS, tests/full/test_fuzz.py makes a short seeded pass.
test-full: fuzz-programs

-include $(wildcard $(BUILD)/obj/tests/fuzz/*.d)
