/* A stream: batches of commands on a VkQueue, and a timeline semaphore that counts them.
 *
 * The semaphore counts submissions, called tickets, and not the runtime's values. A signal only
 * notes which ticket its value stands for, so that it costs no submission if nothing is held back.
 *
 * Every batch begins and ends with a full barrier. That is what orders one submission after another
 * on a queue, and makes each one's writes visible to the host. A submission that goes to another
 * queue than the last one also waits for the stream's own semaphore.
 *
 * The application's own submissions, which a stream may follow, are a stream too. Its semaphore is
 * the application's, and its batches have no commands: each is a value that was announced. */
#ifndef VULKAN_STREAM_H
#define VULKAN_STREAM_H

#include "device.h"

/* A batch waits for at most this many other streams and gates, and perhaps for its own stream. */
#define VULKAN_BATCH_LEADERS 8
#define VULKAN_BATCH_WAITS (VULKAN_BATCH_LEADERS + 1)

/* Outlives its stream while another stream's batch waits for it. */
struct vulkan_semaphore {
    VkSemaphore handle;
    atomic_uint references;
    /* gpumem's submissions do not signal it: the host does (see gate.c), or the application. */
    bool is_gate;
    bool is_borrowed; /* from the application */
    /* The last ticket of a borrowed one that was seen to complete. The application may destroy the
     * handle once that is its last. */
    _Atomic uint64_t passed;
    /* The blocking submission that the stream's last one is or went behind, with a reference; or
     * zeroes. The placement lock guards it. */
    struct vulkan_wait held_by;
};

enum vulkan_batch_state {
    VULKAN_BATCH_EMPTY, /* it may have waits */
    VULKAN_BATCH_RECORDING,
    VULKAN_BATCH_ENDED /* a held batch stays so if its submission was refused */
};

struct vulkan_batch {
    struct vulkan_batch *next;
    VkCommandBuffer commands;
    enum vulkan_batch_state state;
    uint64_t command_count;
    uint64_t bytes;
    uint32_t wait_count;
    struct vulkan_wait waits[VULKAN_BATCH_WAITS];
    uint64_t ticket; /* set when it is submitted */
    uint64_t value;  /* the highest of the runtime's values that it completes, or 0 */
};

struct vulkan_stream {
    struct vulkan_device *device;
    struct vulkan_semaphore *semaphore;
    struct vulkan_semaphore *gate; /* set once, by the first wait for it */
    uint32_t family;
    bool is_transfer; /* it runs on the transfer queue, and has no home */
    uint32_t home;    /* an index of the device's stream_queues */
    bool retired;     /* under the placement lock */

    pthread_mutex_t lock; /* guards the rest; taken before the queue's, and never two at once */
    struct vulkan_queue *queue; /* of the last submission */
    VkCommandPool pool;
    struct vulkan_batch *held;
    struct vulkan_group *group;           /* made for the first image transfer */
    struct vulkan_batch *oldest, *newest; /* submitted, and not yet seen to complete */
    struct vulkan_batch *spare;
    uint32_t spare_count;
    uint64_t submitted, completed; /* tickets */
    uint64_t reached;              /* the runtime's value */
    VkResult lost_commands;        /* why accepted commands will never run, or VK_SUCCESS */
};

/* The application's batches for one call: `first` or `second` is for that version of vkQueueSubmit.
 */
struct vulkan_submits {
    uint32_t count;
    const VkSubmitInfo *first;
    const VkSubmitInfo2KHR *second;
    VkFence fence;
};

/* Says, with no message, that a submission was kept back. It never leaves the plugin. */
#define VULKAN_WOULD_DEADLOCK GPUMEM_ERROR_TIMEOUT

/* Why and since when a call has been kept back. It starts as zeroes. */
struct vulkan_delay {
    struct vulkan_point signal;
    uint64_t since_ns;
};

gpumem_status vulkan_semaphore_create(struct vulkan_device *device, struct vulkan_semaphore **out);
void vulkan_semaphore_release(struct vulkan_device *device, struct vulkan_semaphore *semaphore);
/* Ticket 0 is never pending. Any other is, if the driver does not answer. */
bool vulkan_is_pending(const struct vulkan_device *device, struct vulkan_wait wait);

/* batch.c. All of these hold the stream's lock. */

/* A command buffer for `count` transfers of `bytes` in all, which see all earlier work. */
gpumem_status vulkan_batch_record(struct vulkan_stream *stream, uint64_t count, uint64_t bytes,
                                  VkCommandBuffer *out);
/* The same for one entry of the group; see group.h. */
gpumem_status vulkan_batch_gather(struct vulkan_stream *stream, uint64_t bytes);
/* Holds later work back. On success the batch has a reference of its own to the semaphore. */
gpumem_status vulkan_batch_wait(struct vulkan_stream *stream, struct vulkan_wait wait);
gpumem_status vulkan_batch_flush(struct vulkan_stream *stream);
/* Submits what is held and then the application's batches, all or none. Only this one can give
 * VULKAN_WOULD_DEADLOCK. */
gpumem_status vulkan_batch_submit(struct vulkan_stream *stream,
                                  const struct vulkan_submits *submits, struct vulkan_delay *delay);
/* Adds the application's own work that is over when its semaphore reaches the ticket. */
gpumem_status vulkan_batch_announce(struct vulkan_stream *submissions, uint64_t ticket);
/* Recycles batches as far as the semaphore has got. */
gpumem_status vulkan_batch_poll(struct vulkan_stream *stream);
/* The same up to a ticket that is known to be reached. */
void vulkan_batch_complete(struct vulkan_stream *stream, uint64_t ticket);
/* Nothing is running. */
void vulkan_batch_free_all(struct vulkan_stream *stream);

/* submission.c. Calls vkQueueSubmit or vkQueueSubmit2 on the locked queue, for the held batch and,
 * if there is a `closing` one, the application's in between. The last of them signals the ticket.
 */
gpumem_status vulkan_submission_send(const struct vulkan_stream *stream, VkQueue queue,
                                     const struct vulkan_submits *submits,
                                     const struct vulkan_batch *closing);

/* gate.c */
gpumem_status vulkan_gate_wait(void *queue, uint64_t value);
void vulkan_gate_open(void *queue, uint64_t value);

/* placement.c */

/* Gives a new stream its home queue. */
void vulkan_placement_join(struct vulkan_stream *stream);
/* A released stream can linger while the pool has its memory, but it no longer loads its queue. */
void vulkan_placement_retire(void *queue);
/* The stream's work has completed, and its semaphore is about to go. */
void vulkan_placement_leave(struct vulkan_stream *stream);

/* These two go around the submission of the held batch, and hold the stream's lock. The first
 * chooses the queue and returns it locked. `submits` are the application's that go with the batch.
 * A `detour` from 1 to stream_queue_count overrides the choice, with each queue in turn. */
struct vulkan_queue *vulkan_placement_lock(const struct vulkan_stream *stream,
                                           const struct vulkan_submits *submits, uint32_t detour);
void vulkan_placement_unlock(struct vulkan_stream *stream, struct vulkan_queue *queue,
                             bool was_submitted);

/* deadlock.c */

/* These two go around the driver's call, and hold the stream's lock and the queue's. The first may
 * give VULKAN_WOULD_DEADLOCK. The second takes its record, which is NULL if none was made. */
struct vulkan_record;
gpumem_status vulkan_deadlock_admit(const struct vulkan_stream *stream, struct vulkan_queue *queue,
                                    const struct vulkan_submits *submits,
                                    struct vulkan_delay *delay, struct vulkan_record **out);
void vulkan_deadlock_settle(struct vulkan_device *device, struct vulkan_record *record,
                            bool was_submitted);
/* Holds no lock. Sleeps until the next try, or fails if the call has been kept back long enough. */
gpumem_status vulkan_deadlock_pause(const struct vulkan_stream *stream, struct vulkan_delay *delay);
/* For a device that closes. */
void vulkan_deadlock_forget_all(struct vulkan_device *device, struct vulkan_queue *queue);

/* queues.c: the application's side. */
gpumem_status vulkan_stream_submit(void *state, uint32_t count, const VkSubmitInfo *submits,
                                   VkFence fence);
gpumem_status vulkan_stream_submit2(void *state, uint32_t count, const void *submits,
                                    VkFence fence);
gpumem_status vulkan_stream_uploads(void *state, VkSemaphore *semaphore, uint64_t *value);
uint32_t vulkan_stream_family(void *state);
gpumem_status vulkan_stream_fence_semaphore(void *state, uint64_t fence_value,
                                            VkSemaphore *semaphore, uint64_t *value);

/* transfers.c */
gpumem_status vulkan_copy(void *queue, const gpumem_block *to, uint64_t to_offset,
                          const gpumem_block *from, uint64_t from_offset, uint64_t size);
gpumem_status vulkan_copy_2d(void *queue, const gpumem_copy_2d *copy);
gpumem_status vulkan_fill(void *queue, const gpumem_block *block, uint64_t offset, uint8_t byte,
                          uint64_t size);

#endif
