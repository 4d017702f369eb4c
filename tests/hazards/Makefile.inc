# Tests of the hazards that README.md lists. Those that use Criterion join the programs of
# tests/api/ and tests/vulkan/, and so run on each backend that those do.
hazard_holdings_sources = tests/hazards/holdings.c tests/hazards/holdings.h tests/hazards/plain.h

EXTRA_DIST += \
	tests/hazards/README.md \
	tests/hazards/gpu.sh \
	tests/hazards/process.sh \
	tests/hazards/table.sh
check_PROGRAMS += tests/hazards/process
TESTS += tests/hazards/process.sh tests/hazards/table.sh

tests_api_test_api_SOURCES += \
	$(hazard_holdings_sources) \
	tests/hazards/bare.h \
	tests/hazards/bare_test.c \
	tests/hazards/endless_test.c \
	tests/hazards/successor_test.c \
	tests/hazards/capture_test.c \
	tests/hazards/captured_test.c \
	tests/hazards/device_test.c \
	tests/hazards/graph.c tests/hazards/graph.h \
	tests/hazards/graph_limit_test.c \
	tests/hazards/green_test.c \
	tests/hazards/inherit_test.c \
	tests/hazards/model_test.c \
	tests/hazards/neighbour_test.c \
	tests/hazards/questions_test.c \
	tests/hazards/scene.c tests/hazards/scene.h \
	tests/hazards/stream_test.c

tests_vulkan_test_vulkan_SOURCES += $(hazard_holdings_sources) tests/hazards/vulkan_test.c

tests_hazards_process_SOURCES = \
	$(api_backend_sources) \
	$(hazard_holdings_sources) \
	tests/hazards/exit.c \
	tests/hazards/findings.c \
	tests/hazards/fork.c \
	tests/hazards/process.c tests/hazards/process.h \
	tests/hazards/sharing.c
tests_hazards_process_CPPFLAGS = $(TEST_CPPFLAGS)
tests_hazards_process_CFLAGS = $(TEST_CFLAGS)
tests_hazards_process_LDFLAGS = -no-install
tests_hazards_process_LDADD = $(LIBGPUMEM)
