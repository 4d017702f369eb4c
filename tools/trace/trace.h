/* An allocation trace, checked and resolved so that replaying it needs no look-ups. */
#ifndef GPUMEM_TRACE_TRACE_H
#define GPUMEM_TRACE_TRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Together these keep the reader under 1 GiB. docs/trace-format.md states them. */
enum {
    TRACE_MAX_LINE = 4096,
    TRACE_MAX_STREAMS = 1024,
    TRACE_MAX_EVENTS = 10000000, /* with the releases that the end of the trace implies */
    TRACE_MAX_TEXT_MIB = 512,
    TRACE_MAX_TAGS_MIB = 64 /* each distinct tag counts once */
};

typedef enum trace_kind {
    TRACE_ALLOCATE,
    TRACE_RELEASE,
    TRACE_USE,
    TRACE_SYNC
} trace_kind;

/* Only what a timed loop reads. */
typedef struct trace_event {
    uint64_t size;   /* of the buffer */
    uint32_t slot;   /* stands for the ID; a released slot is the next to be taken */
    uint16_t stream; /* counted from 0 by first mention; for a release, the buffer's home */
    uint8_t kind;    /* a trace_kind */
    bool tagged;
} trace_event;

typedef struct trace_source {
    uint32_t line; /* for a release that the end implies, the last line */
    uint32_t tag;  /* an offset into trace.tags */
} trace_source;

/* Every allocation has its release, so the events can be run again and again. */
typedef struct trace {
    trace_event *events;
    trace_source *sources; /* one for each event */
    char *tags;
    uint64_t *stream_numbers; /* as the file has them */
    size_t event_count;
    size_t listed_count; /* without the releases that the end implies */
    uint32_t slot_count;
    uint32_t stream_count;
    uint64_t peak_live_bytes;
} trace;

/* The cause may quote the file's own bytes. */
typedef struct trace_problem {
    uint32_t line; /* 0 if no line is to blame */
    char cause[256];
} trace_problem;

/* Reads `file`, gzipped or not, to its end. On failure `out` is empty. On success the cause is
 * empty unless it holds a warning: the recording was cut off. */
bool trace_read(FILE *file, trace *out, trace_problem *problem);

/* The same for a path, where "-" is standard input. */
bool trace_load(const char *path, trace *out, trace_problem *problem);

/* Whether `path` is a regular file that begins as a trace does, even a damaged or a newer one. */
bool trace_is_at(const char *path);

void trace_free(trace *recording);

/* NULL if the event has no tag. */
static inline const char *trace_tag(const trace *recording, const trace_event *event)
{
    if (!event->tagged)
        return NULL;
    return recording->tags + recording->sources[event - recording->events].tag;
}

#endif
