/* A queue: a native stream with a timeline. */
#ifndef GPU_QUEUE_H
#define GPU_QUEUE_H

#include "device.h"

#include <pthread.h>
#include <stdatomic.h>

/* CUDA and HIP agree on these, and 0 also names the legacy stream. Other handles are pointers. */
enum {
    LEGACY_HANDLE = 1,
    PER_THREAD_HANDLE = 2
};

struct gpu_mark;

struct gpu_timeline {
    pthread_mutex_t lock; /* never held across a call that can wait for the device */
    /* Written under the lock, and read without it to spare the driver a call: */
    _Atomic uint64_t reached;
    _Atomic uint64_t signalled;
    struct gpu_mark *oldest, *newest; /* the signals that are not known to have completed */
    struct gpu_mark *spare;
};

struct gpu_queue {
    const struct gpu_device *device;
    void *stream;
    bool owns_stream;
    bool covers_device;    /* it has no stream, and stands for all of them */
    uint64_t thread;       /* whose per-thread stream this is; 0 for any other stream */
    atomic_bool detoured;  /* it has work on another stream, so a query of its own tells nothing */
    void *joint;           /* the event through which others join it, once one has */
    struct gpu_gate *gate; /* NULL until it is first waited for */
    struct gpu_timeline timeline;
};

/* Tells threads apart, also from those that have ended. */
uint64_t gpu_thread_serial(void);

/* The handle through which the calling thread reaches the queue. */
void *gpu_queue_stream(struct gpu_queue *queue);

/* The same, for a caller that will queue nothing. */
void *gpu_queue_peek(const struct gpu_queue *queue);

void gpu_queue_drop_joint(struct gpu_queue *queue);

/* Sets `idle` only if all of the queue's work has completed. The device is entered. */
struct gpu_result gpu_queue_query(struct gpu_queue *queue, bool *idle);

/* Records all of the queue's work so far in the event. The device is entered. */
struct gpu_result gpu_queue_record(struct gpu_queue *queue, void *event);

/* Blocks until all of the device's streams have done their work so far. The device is entered. */
struct gpu_result gpu_wait_for_device(const struct gpu_device *device);

/* Asks the driver whether a stream captures, as gpumem_queues.is_capturing does. */
int gpu_is_capturing(const struct gpu_device *device, void *stream);

/* The quick way to learn that it does not. False tells nothing. */
static inline bool gpu_is_seen_running(const struct gpu_device *device, void *stream)
{
    int status = 0;
    return device->driver->capture_status && (uintptr_t)stream > PER_THREAD_HANDLE &&
           !device->driver->capture_status(stream, &status) && !status;
}

void gpu_timeline_init(struct gpu_timeline *timeline);
void gpu_timeline_destroy(struct gpu_timeline *timeline, const struct gpu_device *device);

/* Entries of gpumem_queues. */
gpumem_status gpu_queue_signal(void *queue, uint64_t value);
gpumem_status gpu_queue_poll(void *queue, uint64_t *out);
gpumem_status gpu_queue_wait(void *queue, uint64_t value, uint64_t timeout_ns);
gpumem_status gpu_queue_wait_queue(void *queue, void *other, uint64_t value);
gpumem_status gpu_queue_copy(void *queue, const gpumem_block *to, uint64_t to_offset,
                             const gpumem_block *from, uint64_t from_offset, uint64_t size);
gpumem_status gpu_queue_fill(void *queue, const gpumem_block *block, uint64_t offset, uint8_t byte,
                             uint64_t size);
gpumem_status gpu_queue_copy_2d(void *queue, const gpumem_copy_2d *copy);
gpumem_status gpu_queue_write(void *queue, const gpumem_block *block, uint64_t offset,
                              const void *source, uint64_t size);
gpumem_status gpu_queue_read(void *queue, void *destination, const gpumem_block *block,
                             uint64_t offset, uint64_t size);
int gpu_queue_reaches(void *device, const void *memory, uint64_t size);
int gpu_queue_is_capturing(void *queue);
int gpu_queue_is_global(void *queue);
gpumem_status gpu_queue_join(void *queue, void *other);
gpumem_status gpu_queue_inspect(void *device, void *native, int is_alive, gpumem_stream_facts *out);
gpumem_status gpu_queue_watch_graph(void *device, void *native, void (*gone)(void *),
                                    void *context);

#endif
