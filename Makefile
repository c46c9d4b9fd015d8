CFLAGS ?= -O2 -g
BUILD ?= build
WARNINGS = -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2
COMPILE = $(CC) -std=c11 -D_GNU_SOURCE -I. -Iinclude $(WARNINGS) -MMD -MP $(CPPFLAGS) $(CFLAGS)

ANALYZER_OBJECTS = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard analyzer/*.c analyzer/*/*.c common/*.c))
ANALYZER_LIBS = -ldw -lelf -ljson-c -liberty -lz -lncursesw -lm -pthread

all: $(BUILD)/bin/massline

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/bin/massline: $(ANALYZER_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(ANALYZER_LIBS) -o $@

-include $(ANALYZER_OBJECTS:.o=.d)
