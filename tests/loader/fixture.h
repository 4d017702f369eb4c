/* A runtime over plugins that the test has put in place. */
#ifndef TESTS_LOADER_FIXTURE_H
#define TESTS_LOADER_FIXTURE_H

#include "config/scratch.h"

#include <gpumem/runtime.h>

#define BUILT(name) BUILD_DIR "/tests/loader/.libs/" name ".so"

extern gpumem_runtime *runtime;

/* A suite's .fini, with scratch_enter as its .init. */
void fixture_leave(void);

/* Copies the mock plugin to plugins/gpumem-NAME.so, and returns the path. */
const char *install_mock(const char *name);

/* Replaces `runtime` with one that searches plugins/, logs to scratch_log at `info`, and reads
 * `text` inside [runtime], from line 4. */
gpumem_status start_runtime(const char *text);

/* Loads the backend of that name, which must have been found. */
gpumem_backend_info backend_named(const char *name);

/* How often `part` is in the log. */
size_t times_logged(const char *part);

#endif
