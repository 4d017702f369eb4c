/* Messages for the application's log hook. */
#include "base/log.h"

#include "base/error.h"

#include <stdio.h>

void log_by_default(void *context, int level, const char *message)
{
    (void)context;
    (void)level;
    (void)fprintf(stderr, "gpumem: %s\n", message);
}

void log_message_list(const logger *log, gpumem_log_level level, const char *format,
                      va_list arguments)
{
    if (!log->hook || (int)level > log->level)
        return;
    char message[ERROR_MESSAGE_SIZE];
    (void)vsnprintf(message, sizeof message, format, arguments);
    log->hook(log->context, (int)level, message);
}

void log_message(const logger *log, gpumem_log_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_message_list(log, level, format, arguments);
    va_end(arguments);
}
