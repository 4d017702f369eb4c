/* A stream: the application's handle to a member of the pools. */
#ifndef GPUMEM_OBJECTS_STREAM_H
#define GPUMEM_OBJECTS_STREAM_H

#include "objects/device.h"

struct gpumem_stream {
    member member; /* first, because the manager frees it */
    gpumem_device *device;
    atomic_size_t references;
    bool has_key;
    /* The application has the native handle, and the driver can capture graphs. */
    atomic_bool may_capture;
    unsigned recorded_as; /* its number in the device's recording, or 0 */
    uint64_t key;         /* which native stream this is */
    member *annex;        /* in the arena that it is in; guarded by the manager's lock */
};

static inline lane *stream_storage(gpumem_stream *stream)
{
    return &stream->member.lanes[GPUMEM_KIND_STORAGE];
}

static inline timeline *stream_timeline(gpumem_stream *stream)
{
    return &stream->member.timeline;
}

/* False if the stream captures a graph, or its device is lost and cannot be asked. */
static inline bool stream_is_running(gpumem_stream *stream)
{
    timeline *own = stream_timeline(stream);
    return !atomic_load_explicit(&stream->may_capture, memory_order_relaxed) ||
           (!health_is_lost(own->health) && own->queues->is_capturing(own->queue) <= 0);
}

/* Drops the hold that a closed member's handles had. Does not wait. */
void stream_drop_hold(gpumem_device *device, member *closed);

/* The last buffer of a lane is gone, after all else that held the device for it. Does not wait. */
void stream_lane_emptied(lane *lane);

#endif
