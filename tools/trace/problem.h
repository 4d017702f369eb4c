/* How the parts of the trace reader fail. */
#ifndef GPUMEM_TRACE_PROBLEM_H
#define GPUMEM_TRACE_PROBLEM_H

#include "trace/trace.h"

/* Sets the cause and is false. The line is kept up to date by whoever reads lines. */
#define REFUSE(problem, ...)                                                                       \
    ((void)snprintf((problem)->cause, sizeof(problem)->cause, __VA_ARGS__), false)

#define REFUSE_FOR_MEMORY(problem) REFUSE(problem, "there is not enough memory to hold the trace")

#endif
