/* The host's native streams, listed by device so that a foreign handle can be refused. */
#include "stream.h"

#include "system.h"

#include <errno.h>
#include <stdlib.h>

gpumem_status host_stream_create(struct host_device *device, struct host_stream **out)
{
    struct host_stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return host_system_fail(device->services, "calloc", sizeof *stream, ENOMEM);
    host_worker_init(&stream->worker, device->services);
    stream->device = device;
    stream->references = 1;

    pthread_mutex_lock(&device->streams_lock);
    stream->serial = ++device->stream_serial;
    stream->next = device->streams;
    stream->link = &device->streams;
    if (stream->next)
        stream->next->link = &stream->next;
    device->streams = stream;
    pthread_mutex_unlock(&device->streams_lock);
    *out = stream;
    return GPUMEM_OK;
}

gpumem_status host_stream_find(struct host_device *device, const void *native,
                               struct host_stream **out)
{
    pthread_mutex_lock(&device->streams_lock);
    struct host_stream *stream = native ? device->streams : device->default_stream;
    while (native && stream && stream != native)
        stream = stream->next;
    if (stream)
        stream->references++;
    pthread_mutex_unlock(&device->streams_lock);

    *out = stream;
    if (!stream)
        return device->services->fail(GPUMEM_ERROR_INVALID_ARGUMENT,
                                      "%p is not a stream of this host device; pass NULL or a "
                                      "handle from gpumem_stream_native",
                                      native);
    return GPUMEM_OK;
}

void host_stream_release(struct host_stream *stream)
{
    struct host_device *device = stream->device;
    pthread_mutex_lock(&device->streams_lock);
    bool last = --stream->references == 0;
    if (last) {
        *stream->link = stream->next;
        if (stream->next)
            stream->next->link = stream->link;
    }
    pthread_mutex_unlock(&device->streams_lock);
    if (last) {
        host_worker_destroy(&stream->worker);
        free(stream);
    }
}

static gpumem_status follow(struct host_stream *follower, struct host_stream *leader)
{
    struct host_point end = {host_timeline_create(), 1};
    if (!end.timeline)
        return follower->device->services->fail(GPUMEM_ERROR_OUT_OF_MEMORY,
                                                "no host memory to wait for a stream");
    gpumem_status status = host_worker_submit(&leader->worker, &(struct host_task){.done = end});
    if (status == GPUMEM_OK && host_timeline_reached(end.timeline) < end.value)
        status = host_worker_submit(&follower->worker,
                                    &(struct host_task){.action = HOST_WAIT, .awaited = end});
    host_timeline_release(end.timeline);
    return status;
}

gpumem_status host_stream_follow_all(struct host_stream *follower)
{
    struct host_device *device = follower->device;
    gpumem_status status = GPUMEM_OK;
    pthread_mutex_lock(&device->streams_lock);
    for (struct host_stream *each = device->streams; each && status == GPUMEM_OK; each = each->next)
        if (each != follower)
            status = follow(follower, each);
    pthread_mutex_unlock(&device->streams_lock);
    return status;
}
