/* Sizes on the command line. The library does not export its parser, so the command compiles the
 * same source, and gives it a place to put its complaints. */
#include "size_option.h"

#include "base/error.h"
#include "config/size.h"

#include <stdarg.h>
#include <stdio.h>

static char cause[ERROR_MESSAGE_SIZE];

gpumem_status error_set(gpumem_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return status;
}

const char *size_option_parse(const char *text, uint64_t *bytes)
{
    return size_parse(text, bytes) == GPUMEM_OK ? NULL : cause;
}
