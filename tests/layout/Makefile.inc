# Tests of layout planning, which needs no device.
EXTRA_DIST += tests/layout/layout-vectors.txt
if HAVE_CRITERION
check_PROGRAMS += tests/layout/test-layout
TESTS += tests/layout/test-layout
endif

tests_layout_test_layout_SOURCES = tests/layout/plan_test.c
tests_layout_test_layout_CPPFLAGS = $(TEST_CPPFLAGS)
tests_layout_test_layout_CFLAGS = $(TEST_CFLAGS)
tests_layout_test_layout_LDFLAGS = -no-install
tests_layout_test_layout_LDADD = $(LIBGPUMEM) $(CRITERION_LIBS)
