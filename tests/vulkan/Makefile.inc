# Tests of the Vulkan backend, on lavapipe as it is and in disguises. On a real GPU:
#   GPUMEM_TEST_GPU=1 $(srcdir)/tests/vulkan/run.sh
vulkan_application_sources = \
	tests/vulkan/application.c tests/vulkan/application.h tests/vulkan/watch.c
vulkan_test_scripts = \
	tests/vulkan/run.sh \
	tests/vulkan/discrete.sh \
	tests/vulkan/granular.sh \
	tests/vulkan/noncoherent.sh \
	tests/vulkan/tight.sh

EXTRA_DIST += $(vulkan_test_scripts) tests/vulkan/formats.py
if ENABLE_VULKAN
check_PROGRAMS += tests/vulkan/formats
TESTS += tests/vulkan/formats.py
if HAVE_CRITERION
check_LTLIBRARIES += tests/vulkan/disguise.la
check_PROGRAMS += tests/vulkan/misuse tests/vulkan/test-resources tests/vulkan/test-vulkan
TESTS += $(vulkan_test_scripts)
endif
endif

tests_vulkan_disguise_la_SOURCES = \
	tests/vulkan/disguise/buffers.c \
	tests/vulkan/disguise/disguise.h \
	tests/vulkan/disguise/external.c \
	tests/vulkan/disguise/images.c \
	tests/vulkan/disguise/layer.c \
	tests/vulkan/disguise/memory.c \
	tests/vulkan/disguise/queues.c \
	tests/vulkan/disguise/resources.c \
	tests/vulkan/disguise/shapes.c
tests_vulkan_disguise_la_LDFLAGS = $(TEST_PLUGIN_LINK_FLAGS)

tests_vulkan_formats_SOURCES = plugins/vulkan/formats.c tests/vulkan/formats.c
tests_vulkan_formats_CPPFLAGS = $(TEST_CPPFLAGS)

tests_vulkan_misuse_SOURCES = $(vulkan_application_sources) tests/vulkan/misuse.c
tests_vulkan_misuse_CPPFLAGS = $(TEST_CPPFLAGS)
tests_vulkan_misuse_LDFLAGS = -no-install
tests_vulkan_misuse_LDADD = $(LIBGPUMEM)

tests_vulkan_test_resources_SOURCES = \
	$(api_support_sources) \
	tests/vulkan/resources/accounting_test.c \
	tests/vulkan/resources/buffer_test.c \
	tests/vulkan/resources/follow_test.c \
	tests/vulkan/resources/image_test.c \
	tests/vulkan/resources/kit.c tests/vulkan/resources/kit.h \
	tests/vulkan/resources/queue_test.c \
	tests/vulkan/resources/refusal_test.c \
	tests/vulkan/resources/release_test.c
tests_vulkan_test_resources_CPPFLAGS = $(TEST_CPPFLAGS)
tests_vulkan_test_resources_CFLAGS = $(TEST_CFLAGS)
tests_vulkan_test_resources_LDFLAGS = -no-install
tests_vulkan_test_resources_LDADD = $(LIBGPUMEM) $(CRITERION_LIBS)

tests_vulkan_test_vulkan_SOURCES = \
	$(api_support_sources) \
	tests/vulkan/deadlock_test.c \
	tests/vulkan/memory_test.c \
	tests/vulkan/placement_test.c \
	tests/vulkan/residence_test.c \
	tests/vulkan/rig.h \
	tests/vulkan/sharing_test.c \
	tests/vulkan/submit_test.c \
	tests/vulkan/wrap_test.c
tests_vulkan_test_vulkan_CPPFLAGS = $(TEST_CPPFLAGS)
tests_vulkan_test_vulkan_CFLAGS = $(TEST_CFLAGS)
tests_vulkan_test_vulkan_LDFLAGS = -no-install
tests_vulkan_test_vulkan_LDADD = $(LIBGPUMEM) $(CRITERION_LIBS)
