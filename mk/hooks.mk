# The linker would export the bounds of the sections that list the hooks' next definitions.
PRELOAD_LINK_FLAGS += -Wl,--version-script=preload/hooks/hidden.map
