/* A private directory and environment for each test, and a log hook that keeps what it hears. */
#ifndef TESTS_CONFIG_SCRATCH_H
#define TESTS_CONFIG_SCRATCH_H

#include <gpumem/status.h>

#include <criterion/criterion.h>
#include <string.h>

/* A suite's .init and .fini. The directory becomes $HOME and the working directory. */
void scratch_enter(void);
void scratch_leave(void);

/* These strings last until scratch_leave. */
const char *scratch_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *scratch_path(const char *name);

/* These make missing directories, and return the absolute path. */
const char *scratch_write(const char *name, const void *bytes, size_t size);
const char *scratch_write_text(const char *name, const char *text);
const char *scratch_copy(const char *name, const char *source);

/* The hook adds a line "LEVEL message" to what scratch_log returns. */
void scratch_log_hook(void *context, int level, const char *message);
const char *scratch_log(void);

/* Functions, since Criterion's macros are too large to repeat for the static analyser. */
void check_ok(gpumem_status status, int line);
void check_failure(gpumem_status status, gpumem_status expected, const char *part, int line);
void check_contains(const char *text, const char *part, int line);

#define CHECK_OK(status) check_ok(status, __LINE__)
#define CHECK_FAILURE(status, expected, part) check_failure(status, expected, part, __LINE__)
#define CHECK_CONTAINS(text, part) check_contains(text, part, __LINE__)

#endif
