/* Stream capture and graphs in the model of a driver. The lock of core.h is held throughout. */
#ifndef FAKE_CAPTURE_H
#define FAKE_CAPTURE_H

#include "core.h"

#define FAKE_MAX_BRANCHES 8

/* CUDA and HIP give these, and the errors below, the same values. */
enum {
    FAKE_MODE_GLOBAL,
    FAKE_MODE_THREAD_LOCAL,
    FAKE_MODE_RELAXED
};

enum {
    FAKE_STATUS_NONE,
    FAKE_STATUS_ACTIVE,
    FAKE_STATUS_INVALIDATED
};

/* The model's error, its value, and its names in CUDA and in HIP. */
#define FAKE_CAPTURE_ERRORS(X)                                                                     \
    X(FAKE_ILLEGAL_STATE, 401, "ILLEGAL_STATE", "IllegalState")                                    \
    X(FAKE_CAPTURE_UNSUPPORTED, 900, "STREAM_CAPTURE_UNSUPPORTED", "StreamCaptureUnsupported")     \
    X(FAKE_CAPTURE_INVALIDATED, 901, "STREAM_CAPTURE_INVALIDATED", "StreamCaptureInvalidated")     \
    X(FAKE_CAPTURE_MERGE, 902, "STREAM_CAPTURE_MERGE", "StreamCaptureMerge")                       \
    X(FAKE_CAPTURE_UNMATCHED, 903, "STREAM_CAPTURE_UNMATCHED", "StreamCaptureUnmatched")           \
    X(FAKE_CAPTURE_UNJOINED, 904, "STREAM_CAPTURE_UNJOINED", "StreamCaptureUnjoined")              \
    X(FAKE_CAPTURE_ISOLATION, 905, "STREAM_CAPTURE_ISOLATION", "StreamCaptureIsolation")           \
    X(FAKE_CAPTURE_IMPLICIT, 906, "STREAM_CAPTURE_IMPLICIT", "StreamCaptureImplicit")              \
    X(FAKE_CAPTURED_EVENT, 907, "CAPTURED_EVENT", "CapturedEvent")                                 \
    X(FAKE_CAPTURE_WRONG_THREAD, 908, "STREAM_CAPTURE_WRONG_THREAD", "StreamCaptureWrongThread")

#define FAKE_CAPTURE_RESULT(error, value, cuda, hip) [error] = (value),

/* A branch is what one stream captured. For each, the number from 1 of its last node that comes
 * before this place, or 0. */
struct fake_clock {
    size_t after[FAKE_MAX_BRANCHES];
};

/* What an event holds of a capture. */
struct fake_mark {
    uint64_t capture; /* 0 if it was not recorded in one */
    struct fake_clock clock;
};

struct fake_node {
    struct fake_work work;
    size_t branch;
    struct fake_clock clock;
};

/* A list of them, newest first. Each holds the next, so whoever holds one holds all that are older.
 */
struct fake_user_object {
    struct fake_user_object *older;
    size_t references;
    void (*end)(void *);
    void *context;
};

struct fake_graph {
    uint64_t number; /* counts the process's graphs and executables from 1 */
    struct fake_user_object *objects;
    struct fake_node *nodes;
    size_t count, branch_count;
};

/* ---- capture.c --------------------------------------------------------------------------- */

enum fake_error fake_capture_begin(uint64_t stream, int mode);
enum fake_error fake_capture_end(uint64_t stream, uint64_t *graph);
enum fake_error fake_capture_status(const struct fake_stream *stream, int *status);
/* Gives the number and the graph of the stream's capture, if it has one that is valid. */
void fake_capture_describe(const struct fake_stream *stream, uint64_t *number, void **graph);
enum fake_error fake_capture_exchange_mode(int *mode);

/* Each of these invalidates the captures that the call in progress offends. */
enum fake_error fake_capture_check_unsafe(void);
enum fake_error fake_capture_check_use(const struct fake_stream *stream);
enum fake_error fake_capture_check_mark(const struct fake_mark *mark);
enum fake_error fake_capture_forbid(const struct fake_stream *stream, const char *reason);

void fake_capture_work(const struct fake_stream *stream, const struct fake_work *work);
struct fake_mark fake_capture_mark(const struct fake_stream *stream);
/* The stream captures, or the mark is from a capture, or both. */
enum fake_error fake_capture_wait(struct fake_stream *stream, const struct fake_mark *mark);

/* ---- graphs.c ---------------------------------------------------------------------------- */

uint64_t fake_graph_next_number(void);
/* 0 unless it is a live graph. */
uint64_t fake_graph_number(uint64_t handle);

struct fake_user_object *fake_user_object_new(void (*end)(void *), void *context);
/* Moves the caller's reference to a graph that is being captured. */
void fake_user_object_give(struct fake_user_object *object, struct fake_graph *graph);
void fake_user_objects_release(struct fake_user_object *newest);

/* Gives a copy a handle. */
uint64_t fake_graph_add(const struct fake_graph *graph);
enum fake_error fake_graph_instantiate(uint64_t graph, uint64_t *executable);
enum fake_error fake_graph_launch(uint64_t executable, uint64_t stream);
enum fake_error fake_graph_destroy(uint64_t handle, bool executable);

#endif
