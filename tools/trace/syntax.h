/* The syntax of one line of a trace. */
#ifndef GPUMEM_TRACE_SYNTAX_H
#define GPUMEM_TRACE_SYNTAX_H

#include "trace/builder.h"

typedef struct trace_text {
    const char *start;
    const char *end;
} trace_text;

typedef enum trace_parse_result {
    TRACE_PARSED,
    TRACE_UNFINISHED, /* malformed, though more text could have completed it */
    TRACE_MALFORMED
} trace_parse_result;

/* Whether the line has nothing but blanks and a comment. */
bool trace_line_is_empty(trace_text line);

/* Whether the line's first word is a header's, whatever follows it. */
bool trace_line_starts_header(trace_text line);

/* For the first line that is not empty. */
bool trace_parse_header(trace_text line, trace_problem *problem);

/* For each later one. The statement's tag points into the line. */
trace_parse_result trace_parse_statement(trace_text line, trace_statement *out,
                                         trace_problem *problem);

#endif
