/* The calling thread's error message. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local saved_error current;

gpumem_status error_set(gpumem_status status, const char *format, ...)
{
    saved_error next;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(next.message, sizeof next.message, format, arguments);
    va_end(arguments);
    error_restore(&next);
    return status;
}

void error_save(saved_error *saved)
{
    memcpy(saved->message, current.message, strlen(current.message) + 1);
}

void error_restore(const saved_error *saved)
{
    memcpy(current.message, saved->message, strlen(saved->message) + 1);
}

const char *gpumem_last_error(void)
{
    return current.message;
}
