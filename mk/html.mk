# The assembler embeds these, which the compiler's dependency files do not see.
$(BUILD)/obj/analyzer/html/page.o: $(wildcard analyzer/html/page/*)
