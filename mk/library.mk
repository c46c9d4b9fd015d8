# The flags with which the preloaded library is compiled and linked.

# The library runs inside malloc, where lazy binding and dynamic TLS could allocate. C++ exceptions
# and thread cancellation pass through its hooks. Fortified headers would rename those hooks.
PRELOAD_FLAGS = -fPIC -fvisibility=hidden -ftls-model=initial-exec -fexceptions \
	-fasynchronous-unwind-tables -fno-plt -U_FORTIFY_SOURCE -Wp,-U_FORTIFY_SOURCE \
	$(if $(filter x86_64,$(PROCESSOR)),-mcx16)
PRELOAD_LINK_FLAGS = -shared -Wl,-soname,$(notdir $(LIBRARY)) -Wl,-z,now -Wl,-z,defs \
	-Wl,-z,noexecstack -Wl,--as-needed

# The linker would export the bounds of the sections that list the hooks' next definitions.
PRELOAD_LINK_FLAGS += -Wl,--version-script=preload/hooks/hidden.map

# A hook hands its own frame to the unwinder, so no tail call may pop that frame first. The
# compiler must not turn one allocation call into another either, inside their own definitions.
PRELOAD_FLAGS += -fno-optimize-sibling-calls -fno-builtin-malloc -fno-builtin-calloc \
	-fno-builtin-realloc -fno-builtin-free

# Counters that lie side by side are faster added to one by one than through a vector register.
PRELOAD_FLAGS += -fno-tree-slp-vectorize $(if $(filter x86_64,$(PROCESSOR)),-mprfchw)

# These hooks must jump, whatever CFLAGS says.
$(BUILD)/pic/preload/hooks/tail_calls.o $(BUILD)/pic/preload/calls/sampled_quick.o \
	$(BUILD)/pic/preload/calls/quick_release.o $(BUILD)/pic/preload/regions/tail_calls.o \
	$(BUILD)/pic/preload/python/tail_calls.o: PRELOAD_FLAGS += -O2 -foptimize-sibling-calls

# A hook may run on a fiber's or a signal handler's small stack, so no function may have a large
# frame; lint makes that an error. tests/harm/test_small_stacks.py measures what whole calls take.
PRELOAD_FLAGS += -Wframe-larger-than=768
