/* Turns the statements of a trace into events, and refuses those that make no sense. */
#ifndef GPUMEM_TRACE_BUILDER_H
#define GPUMEM_TRACE_BUILDER_H

#include "trace/number_map.h"
#include "trace/trace.h"

/* One line, in the file's own numbers. Fields that its kind lacks are 0. */
typedef struct trace_statement {
    trace_kind kind;
    uint64_t id;
    uint64_t size;
    uint64_t stream;
    const char *tag; /* not terminated */
    size_t tag_length;
} trace_statement;

/* Zero it and set `problem`, whose line is taken for each statement's. */
typedef struct trace_builder {
    trace_problem *problem;
    trace result;
    size_t event_capacity;
    size_t source_capacity;
    struct trace_slot *slots;
    size_t slot_capacity;
    uint32_t first_vacant; /* a slot, if live_count is below result.slot_count */
    uint32_t live_count;
    uint64_t live_bytes;
    size_t tags_size;
    size_t tags_capacity;
    number_map ids;     /* to the event that last allocated or released the ID */
    number_map streams; /* to the dense number */
    number_map tags;    /* from a hash of the text to its offset */
} trace_builder;

/* An ID that is not live changes nothing, so the builder can go on after that failure. */
bool trace_builder_add(trace_builder *builder, const trace_statement *statement);

/* Whether more digits could make `id` that of a live buffer. Takes linear time. */
bool trace_builder_has_longer_id(const trace_builder *builder, uint64_t id);

/* Releases what is still live and moves the trace to `out`. */
bool trace_builder_finish(trace_builder *builder, trace *out);

void trace_builder_free(trace_builder *builder);

#endif
