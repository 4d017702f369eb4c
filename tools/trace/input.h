/* A trace's bytes, unpacked if they are gzipped, within the limit on their size. */
#ifndef GPUMEM_TRACE_INPUT_H
#define GPUMEM_TRACE_INPUT_H

#include "trace/trace.h"

typedef struct trace_input trace_input;

/* NULL on failure. This call and later ones leave their cause in `problem`. */
trace_input *trace_input_open(FILE *file, trace_problem *problem);
void trace_input_close(trace_input *input);

/* Reads up to `room` bytes. A count of 0 is the end. */
bool trace_input_read(trace_input *input, char *bytes, size_t room, size_t *count);

/* Whether the end was that of a gzip stream that its writer had flushed but not finished. */
bool trace_input_was_interrupted(const trace_input *input);

/* Damaged gzip data unpacks to nonsense before its checksum is reached. Call this on finding
 * nonsense: it reads ahead, and replaces the cause if it finds damage. */
void trace_input_blame_damage(trace_input *input);

#endif
