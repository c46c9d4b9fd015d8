# A hook hands its own frame to the unwinder, so no tail call may pop that frame first. The
# compiler must not turn one allocation call into another either, inside their own definitions.
PRELOAD_FLAGS += -fno-optimize-sibling-calls -fno-builtin-malloc -fno-builtin-calloc \
	-fno-builtin-realloc -fno-builtin-free

# Counters that lie side by side are faster added to one by one than through a vector register.
PRELOAD_FLAGS += -fno-tree-slp-vectorize $(if $(filter x86_64,$(PROCESSOR)),-mprfchw)
