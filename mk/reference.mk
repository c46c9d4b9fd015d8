# The man page and the completions are checked in, so that a cross build need not run anything.

REFERENCE_TOOL = $(BUILD)/tools/reference

.PHONY: reference

$(REFERENCE_TOOL): $(BUILD)/obj/packaging/reference.o $(filter-out %/main.o,$(ANALYZER_OBJECTS))
	$(call step,LINK,$@) $(LINK) $(SANITIZE) $^ $(ANALYZER_LIBS) -o $@

rewrite = $(REFERENCE_TOOL) $1 <$2 >$(BUILD)/rewritten && mv $(BUILD)/rewritten $2

reference: all $(REFERENCE_TOOL) ## bring the man page and the completions in line with the options
	$(call rewrite,man,docs/massline.1)
	$(call rewrite,bash,packaging/massline.bash)

test-programs: $(REFERENCE_TOOL)

-include $(BUILD)/obj/packaging/reference.d
