# Builds build/bin/massline and build/lib/libmassline.so. `make help` lists the other targets.

CFLAGS ?= -O2 -g
BUILD ?= build
PYTHON ?= /usr/bin/python3

VERSION := $(shell sed -n 's/.*MASSLINE_VERSION "\(.*\)"/\1/p' common/version.h)
PROCESSOR := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null || uname -m)))

COMMAND = $(BUILD)/bin/massline
LIBRARY = $(BUILD)/lib/libmassline.so

# What the code needs stays apart from CFLAGS and LDFLAGS, which are the user's.
LANGUAGE = -std=c11 -D_GNU_SOURCE -I. -Iinclude -idirafter mk/flat-headers
WARNINGS = -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wundef -Wvla \
	-Wpointer-arith -Wold-style-definition -Wimplicit-fallthrough
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -MMD -MP $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(CFLAGS) $(LDFLAGS)

# A file named *_x86_64.* or *_aarch64.* serves only that processor.
FOREIGN = $(foreach other,$(filter-out $(PROCESSOR),x86_64 aarch64),%_$(other).c %_$(other).S)
native = $(filter-out $(FOREIGN),$(sort $(wildcard $1)))

ANALYZER_SOURCES := $(call native,analyzer/*.c analyzer/*/*.c analyzer/*/*/*.c common/*.c)
ANALYZER_OBJECTS = $(ANALYZER_SOURCES:%.c=$(BUILD)/obj/%.o)
ANALYZER_LIBS = -Wl,--as-needed -ldw -lelf -ldeflate -lzstd -ljson-c -liberty -lz -lncursesw -ltinfo \
	-lm -pthread

PRELOAD_SOURCES := $(call native,preload/*.[cS] preload/*/*.[cS])
PRELOAD_OBJECTS = $(patsubst %,$(BUILD)/pic/%.o,$(basename $(PRELOAD_SOURCES) $(wildcard common/*.c)))

# All that is built waits for these, so `make -j deps demo` keeps its order.
DEPS_GOALS = $(filter %deps,$(MAKECMDGOALS))
TOOLCHAIN_CHECKED = $(BUILD)/toolchain-checked

ifneq ($(filter clean,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

# Prints one short line for each step; `make V=1` prints the commands.
step = $(if $(V),,@echo '  $1 $2';) mkdir -p $(@D);

.DELETE_ON_ERROR:
.PHONY: all clean help

all: $(COMMAND) $(if $(PRELOAD_SOURCES),$(LIBRARY)) ## build the command and the library

$(BUILD)/obj/%.o: %.c | $(TOOLCHAIN_CHECKED)
	$(call step,CC,$<) $(COMPILE) $(SANITIZE) -c $< -o $@

$(BUILD)/pic/%.o: %.c | $(TOOLCHAIN_CHECKED)
	$(call step,CC,$<) $(COMPILE) $(PRELOAD_FLAGS) -c $< -o $@

$(BUILD)/pic/%.o: %.S | $(TOOLCHAIN_CHECKED)
	$(call step,AS,$<) $(COMPILE) $(PRELOAD_FLAGS) -c $< -o $@

# The assembler embeds these, which the compiler's dependency files do not see.
$(BUILD)/obj/analyzer/html/page.o: $(wildcard analyzer/html/page/*)

$(COMMAND): $(ANALYZER_OBJECTS)
	$(call step,LINK,$@) $(LINK) $(SANITIZE) $^ $(ANALYZER_LIBS) -o $@

$(LIBRARY): $(PRELOAD_OBJECTS)
	$(call step,LINK,$@) $(LINK) $(PRELOAD_LINK_FLAGS) $^ -o $@

clean: ## remove the build folder
	rm -rf $(BUILD)

help: ## list these targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1|/p' Makefile mk/*.mk | \
		awk -F'|' '{ printf "  %-22s %s\n", $$1, $$2 }'

include $(sort $(wildcard mk/*.mk))
-include $(ANALYZER_OBJECTS:.o=.d) $(PRELOAD_OBJECTS:.o=.d)
