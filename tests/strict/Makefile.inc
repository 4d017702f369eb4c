# The host plugin with the least that a plugin may offer, and memory that forgives nothing.
check_LTLIBRARIES += tests/strict/gpumem-strict.la
tests_strict_gpumem_strict_la_SOURCES = $(plugins_gpumem_host_la_SOURCES) tests/strict/plugin.c
tests_strict_gpumem_strict_la_CPPFLAGS = $(AM_CPPFLAGS) -Dgpumem_plugin_entry=host_plugin_entry
tests_strict_gpumem_strict_la_LDFLAGS = $(TEST_PLUGIN_LINK_FLAGS)

EXTRA_DIST += tests/strict/api.sh tests/strict/stress.sh
TESTS += tests/strict/stress.sh
if HAVE_CRITERION
TESTS += tests/strict/api.sh
endif
