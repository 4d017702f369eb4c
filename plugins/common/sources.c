/* Copies of what was written, kept until the stream has read them.
 *
 * An event for each write would add much to a small one's time, so a queue's writes share a batch.
 * A batch is open while it takes more, and is sealed by an event behind its last write. */
#include "sources.h"

#include <stdlib.h>
#include <string.h>

#define BATCH_BYTES (UINT64_C(256) << 10)

enum {
    /* Only a write to its queue can seal a batch, and an idle queue makes none. So this bounds what
     * such queues hold. Past it, each write has a batch to itself. */
    MOST_OPEN = 32,
    /* Fresh memory costs page faults, so this many finished batches stay for later writes. */
    KEPT = 4
};

struct batch {
    struct batch *next;
    /* Only compared. A later queue at the same address may take the batch over, since a queue's
     * work has completed when it is destroyed. */
    const struct gpu_queue *queue;
    void *event;
    uint64_t capacity, used;
    unsigned char bytes[];
};

struct list {
    struct batch *first, **end;
    size_t count;
};

struct gpu_sources {
    pthread_mutex_t lock; /* a batch that a thread writes from is in neither list */
    struct list open, sealed;
};

static void append(struct list *list, struct batch *batch)
{
    batch->next = NULL;
    *list->end = batch;
    list->end = &batch->next;
    list->count++;
}

static struct batch *detach(struct list *list, struct batch **link)
{
    struct batch *batch = *link;
    *link = batch->next;
    if (!batch->next)
        list->end = link;
    list->count--;
    return batch;
}

static void destroy(const struct gpu_device *device, struct batch *batch)
{
    if (batch->event)
        gpu_warn(device, device->driver->destroy_event(batch->event));
    free(batch);
}

static struct batch *take_open(struct list *open, const struct gpu_queue *queue, uint64_t size)
{
    for (struct batch **link = &open->first; *link; link = &(*link)->next)
        if ((*link)->queue == queue && (*link)->capacity - (*link)->used >= size)
            return detach(open, link);
    return NULL;
}

/* An unfinished batch goes to the back, so that one stalled stream does not hide the others'. */
static struct batch *take_finished(const struct gpu_device *device, uint64_t capacity)
{
    struct list *sealed = &device->sources->sealed;
    struct batch *found = NULL;
    while (sealed->first && (!found || sealed->count > KEPT)) {
        struct batch *oldest = detach(sealed, &sealed->first);
        bool finished = false;
        if (device->driver->query_event(oldest->event, &finished).code != 0 || !finished) {
            append(sealed, oldest);
            break;
        }
        oldest->used = 0;
        if (!found && oldest->capacity >= capacity)
            found = oldest;
        else
            destroy(device, oldest);
    }
    return found;
}

static struct batch *take(const struct gpu_queue *queue, uint64_t size, bool *may_stay_open)
{
    struct gpu_sources *sources = queue->device->sources;
    pthread_mutex_lock(&sources->lock);
    struct batch *batch = take_open(&sources->open, queue, size);
    *may_stay_open = sources->open.count < MOST_OPEN;
    uint64_t capacity = *may_stay_open && size < BATCH_BYTES ? BATCH_BYTES : size;
    if (!batch)
        batch = take_finished(queue->device, capacity);
    pthread_mutex_unlock(&sources->lock);

    if (!batch && (batch = malloc(sizeof *batch + capacity)))
        *batch = (struct batch){.capacity = capacity};
    return batch;
}

/* The write is queued whether or not this works. A batch that stays open is safe, only kept longer.
 */
static bool seal(const struct gpu_device *device, struct batch *batch, void *stream)
{
    struct gpu_result result = {0};
    if (!batch->event)
        result = device->driver->create_event(&batch->event);
    if (result.code == 0)
        result = device->driver->record_event(batch->event, stream);
    gpu_warn(device, result);
    return result.code == 0;
}

bool gpu_sources_write(struct gpu_scope *scope, struct gpu_queue *queue, uint64_t to,
                       const void *source, uint64_t size)
{
    const struct gpu_device *device = queue->device;
    bool may_stay_open = false;
    struct batch *batch = take(queue, size, &may_stay_open);
    if (!batch)
        return false;

    void *stream = gpu_queue_stream(queue);
    void *copy = memcpy(batch->bytes + batch->used, source, size);
    scope->result = device->driver->copy(stream, to, (uintptr_t)copy, size);
    batch->queue = queue;
    batch->used += gpu_ok(scope) ? size : 0;
    if (batch->used == 0) {
        destroy(device, batch);
        return true;
    }
    bool is_full = !may_stay_open || batch->capacity - batch->used < size;
    bool is_sealed = is_full && seal(device, batch, stream);

    pthread_mutex_lock(&device->sources->lock);
    append(is_sealed ? &device->sources->sealed : &device->sources->open, batch);
    pthread_mutex_unlock(&device->sources->lock);
    return true;
}

gpumem_status gpu_sources_open(struct gpu_device *device)
{
    struct gpu_sources *sources = calloc(1, sizeof *sources);
    if (!sources)
        return device->services->fail(GPUMEM_ERROR_OUT_OF_MEMORY, "no host memory for a device");
    pthread_mutex_init(&sources->lock, NULL);
    sources->open.end = &sources->open.first;
    sources->sealed.end = &sources->sealed.first;
    device->sources = sources;
    return GPUMEM_OK;
}

static void destroy_all(const struct gpu_device *device, struct list *list)
{
    while (list->first)
        destroy(device, detach(list, &list->first));
}

void gpu_sources_close(struct gpu_device *device)
{
    struct gpu_sources *sources = device->sources;
    if (!sources)
        return;
    struct gpu_scope scope = gpu_enter(device);
    destroy_all(device, &sources->open);
    destroy_all(device, &sources->sealed);
    gpu_leave_with_warning(&scope);
    pthread_mutex_destroy(&sources->lock);
    free(sources);
}
