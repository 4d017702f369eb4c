/* Runs the command as a user does: from a shell, in a folder of the test's own. */
#ifndef GPUMEM_TESTS_CLI_SHELL_H
#define GPUMEM_TESTS_CLI_SHELL_H

#include <criterion/criterion.h>
#include <jansson.h>

/* Lasts until the next call of shell(). */
typedef struct outcome {
    const char *script;
    int status;
    const char *out;
    const char *err;
    json_t *json; /* `out`, or NULL if that is not JSON */
} outcome;

/* A suite's .init and .fini. Scripts find `gpumem` on the PATH, with the host backend configured,
 * and the shipped traces in $TRACES. Give every suite the same .timeout: with several, Criterion
 * 2.4 leaks, and LeakSanitizer fails the run. */
void shell_enter(void);
void shell_leave(void);

outcome shell(const char *format, ...) __attribute__((format(printf, 1, 2)));
void write_file(const char *path, const char *text);

void expect_success(outcome result);
void expect_failure(outcome result, int status, const char *message);
void expect_contains(const char *text, const char *part);

/* `path` is keys and indices between dots, such as "plugins.0.name". It must exist. */
json_t *value_at(json_t *root, const char *path);
json_int_t integer_at(json_t *root, const char *path);
const char *string_at(json_t *root, const char *path);

#endif
