# flamegraph.pl comes with Devel::NYTProf, and pprof with Go.
TEST_FULL_PACKAGES += gnat golang-go graphviz libdevel-nytprof-perl rustc
