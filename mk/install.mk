# The command and the library find each other by relative paths, so only the prefix may vary.

PREFIX ?= /usr/local
INSTALL ?= install

# Quoted for the shell. Not every shell expands the ~ in PREFIX=~/.local.
INSTALL_ROOT = '$(subst ','\'',$(DESTDIR)$(subst ^,,$(subst ^~/,$(HOME)/,^$(PREFIX))))'

INSTALLED_FILES = bin/massline lib/libmassline.so include/massline.h include/massline_gtest.h \
	share/massline/pytest_massline.py share/man/man1/massline.1 \
	share/bash-completion/completions/massline

.PHONY: install uninstall dist deb

install: all ## install under PREFIX (/usr/local), inside DESTDIR if given
	$(INSTALL) -D -m 755 $(COMMAND) $(INSTALL_ROOT)/bin/massline
	$(INSTALL) -D -m 644 $(LIBRARY) $(INSTALL_ROOT)/lib/libmassline.so
	$(INSTALL) -D -m 644 include/massline.h $(INSTALL_ROOT)/include/massline.h
	$(INSTALL) -D -m 644 include/massline_gtest.h $(INSTALL_ROOT)/include/massline_gtest.h
	$(INSTALL) -D -m 644 adapters/pytest_massline.py \
		$(INSTALL_ROOT)/share/massline/pytest_massline.py
	$(INSTALL) -D -m 644 docs/massline.1 $(INSTALL_ROOT)/share/man/man1/massline.1
	$(INSTALL) -D -m 644 packaging/massline.bash \
		$(INSTALL_ROOT)/share/bash-completion/completions/massline

uninstall: ## remove what `make install` put there
	rm -f $(foreach file,$(INSTALLED_FILES),$(INSTALL_ROOT)/$(file))

ARCHIVE = $(BUILD)/massline-$(VERSION).tar.gz

# An unpacked archive has no repository to ask.
LIST_SOURCES = $(if $(wildcard .git),git ls-files -z,find . \( -path ./build -o -path './$(BUILD)' \
	-o -name __pycache__ \) -prune -o -type f -printf '%P\0')

dist: ## make a source archive in the build folder
	@mkdir -p $(BUILD)
	$(LIST_SOURCES) | sort -z | tar --null --files-from=- --owner=0 --group=0 --numeric-owner \
		--transform='s,^,massline-$(VERSION)/,S' -czf $(ARCHIVE)

deb: all ## make a Debian package in the build folder
	rm -rf $(BUILD)/deb
	umask 022 && $(MAKE) --no-print-directory install PREFIX=/usr DESTDIR=$(BUILD)/deb/debian/massline
	packaging/build-deb.sh $(BUILD)/deb $(VERSION) $(BUILD)

# The man page and the completions are checked in, so that a cross build need not run anything.

REFERENCE_TOOL = $(BUILD)/tools/reference

.PHONY: reference

$(REFERENCE_TOOL): $(BUILD)/obj/packaging/reference.o $(filter-out %/main.o,$(ANALYZER_OBJECTS))
	$(call step,LINK,$@) $(LINK) $(SANITIZE) $^ $(ANALYZER_LIBS) -o $@

rewrite = $(REFERENCE_TOOL) $1 <$2 >$(BUILD)/rewritten && mv $(BUILD)/rewritten $2

reference: all $(REFERENCE_TOOL) ## bring the manual and the completions in line with the options
	$(call rewrite,man,docs/massline.1)
	$(call rewrite,bash,packaging/massline.bash)
	$(call rewrite,conflicts,docs/limits.md)

test-programs: $(REFERENCE_TOOL)

-include $(BUILD)/obj/packaging/reference.d
