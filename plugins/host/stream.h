/* The host's native streams: what a queue runs on, and what `native` and `wrap` exchange. */
#ifndef HOST_STREAM_H
#define HOST_STREAM_H

#include "device.h"
#include "worker.h"

struct host_stream {
    struct host_worker worker;
    struct host_device *device;
    uint64_t serial; /* unlike the stream's address, never used again */
    /* Under the device's streams_lock: */
    size_t references;
    struct host_stream *next;
    struct host_stream **link; /* what points to this stream */
};

gpumem_status host_stream_create(struct host_device *device, struct host_stream **out);

/* A new reference to the device's stream with that handle. NULL names the default stream. */
gpumem_status host_stream_find(struct host_device *device, const void *native,
                               struct host_stream **out);
void host_stream_release(struct host_stream *stream);

/* Holds back the stream's later work until the device's other streams have done theirs so far. */
gpumem_status host_stream_follow_all(struct host_stream *follower);

#endif
