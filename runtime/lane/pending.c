/* Released buffers that nobody may have until some work has completed. */
#include "lane/pending.h"

/* It is never empty, and pins its timeline. */
typedef struct release_queue {
    list link;
    timeline *timeline;
    range *first;
    range *last;
} release_queue;

FITS_A_RECORD(release_queue);

void pending_init(pending *pending, timeline *own, record_cache *records, timeline_set *timelines)
{
    *pending = (struct pending){.own = own, .records = records, .timelines = timelines};
    list_init(&pending->queues);
}

void pending_add_unsorted(pending *pending, range *buffer)
{
    pending->latest = most(pending->latest, buffer->ready_at);
    pending->bytes += buffer->size;
    buffer->state = RANGE_PENDING;
    buffer->chain = pending->unsorted;
    pending->unsorted = buffer;
}

/* Only recent queues are searched, since a second queue for one timeline does no harm. */
static release_queue *find_queue(pending *pending, const timeline *awaited)
{
    list *link = pending->queues.previous;
    for (int looks = 0; link != &pending->queues && looks < RECENT_LOOKS; looks++) {
        if (((release_queue *)link)->timeline == awaited)
            return (release_queue *)link;
        link = link->previous;
    }
    return NULL;
}

static void enqueue(pending *pending, range *buffer, timeline *awaited)
{
    release_queue *queue = find_queue(pending, awaited);
    if (queue) {
        queue->last = queue->last->chain = buffer;
    } else if (records_ensure(pending->records, 1)) {
        queue = record_take(pending->records);
        *queue =
            (release_queue){.timeline = timeline_pin(awaited), .first = buffer, .last = buffer};
        list_put_before(&pending->queues, &queue->link);
    } else {
        pending_add_unsorted(pending, buffer);
        return;
    }
    pending->latest = most(pending->latest, buffer->ready_at);
    pending->bytes += buffer->size;
    buffer->state = RANGE_PENDING;
    buffer->chain = NULL;
}

bool pending_add(pending *pending, range *buffer)
{
    timeline *awaited = pending_awaited(pending, buffer);
    if (awaited)
        enqueue(pending, buffer, awaited);
    return awaited;
}

void pending_add_always(pending *pending, range *buffer, timeline *otherwise)
{
    timeline *awaited = pending_awaited(pending, buffer);
    enqueue(pending, buffer, awaited ? awaited : otherwise);
}

const range *pending_oldest(const pending *pending)
{
    const release_queue *queue = FIRST(release_queue, &pending->queues, link);
    return queue ? queue->first : NULL;
}

static void list_waits_of(const pending *pending, const range *buffer, waits *waits)
{
    if (pending->own)
        waits_add(waits, pending->own, buffer->ready_at);
    for (const use *each = uses_of(buffer); each; each = each->next)
        waits_add(waits, each->timeline, each->value);
}

void pending_list_waits(pending *pending, bool thorough, waits *waits)
{
    size_t looks = thorough ? SIZE_MAX : QUEUES_A_MISS;
    FOR_EACH (release_queue, queue, &pending->queues, link) {
        if (!looks--)
            break;
        for (const range *each = queue->first; each != queue->last;
             each = thorough ? each->chain : queue->last)
            list_waits_of(pending, each, waits);
        list_waits_of(pending, queue->last, waits);
    }
    for (const range *each = pending->unsorted; each; each = each->chain)
        list_waits_of(pending, each, waits);
}

range *pending_find(pending *pending, uint64_t address)
{
    FOR_EACH (release_queue, queue, &pending->queues, link)
        for (range *each = queue->first; each; each = each->chain)
            if (each->address == address)
                return each;
    return NULL;
}

static range *uncount(pending *pending, range *chain)
{
    for (const range *each = chain; each; each = each->chain)
        pending->bytes -= each->size;
    return chain;
}

/* Cuts the queue's buffers off up to `last`, and appends them to a chain that ends at `end`. */
static range **cut(pending *pending, release_queue *queue, range *last, range **end)
{
    *end = queue->first;
    queue->first = last->chain;
    last->chain = NULL;
    uncount(pending, *end);
    if (!queue->first) {
        list_remove(&queue->link);
        timeline_unpin(queue->timeline);
        record_put(pending->records, queue);
    }
    return &last->chain;
}

range *pending_take_all(pending *pending)
{
    range *all = NULL;
    range **end = &all;
    FOR_EACH (release_queue, queue, &pending->queues, link)
        end = cut(pending, queue, queue->last, end);
    return all;
}

/* Cuts off the buffers that are done with their queue's timeline, at the fronts of a few queues.
 * Each of those queues goes to the back, so that the next call looks at others. One that empties
 * costs no look. */
static range *take_fronts(pending *pending)
{
    range *taken = NULL;
    range **end = &taken;
    const list *newest = pending->queues.previous;
    bool more = newest != &pending->queues;
    for (int looks = 0; more && looks < QUEUES_A_MISS; looks++) {
        release_queue *queue = (release_queue *)pending->queues.next;
        more = &queue->link != newest;
        list_put_before(&pending->queues, &queue->link);
        range *last = NULL;
        for (range *each = queue->first; each && pending_awaited(pending, each) != queue->timeline;
             each = each->chain)
            last = each;
        looks -= last == queue->last;
        if (last)
            end = cut(pending, queue, last, end);
    }
    return taken;
}

range *pending_take_ready(pending *pending, bool thorough)
{
    range *sources[] = {thorough ? pending_take_all(pending) : take_fronts(pending), NULL};
    if (pending->unsorted && !timelines_have_arenas(pending->timelines)) {
        sources[1] = uncount(pending, pending->unsorted);
        pending->unsorted = NULL;
    }
    range *ready = NULL;
    range **end = &ready;
    for (size_t i = 0; i < 2; i++)
        for (range *each; (each = chain_pop(&sources[i]));)
            if (timelines_are_closing(pending->timelines) || !pending_add(pending, each))
                end = &(*end = each)->chain;
    *end = NULL;
    return ready;
}

#ifdef GPUMEM_ASSERTIONS
void pending_validate(pending *pending)
{
    FOR_EACH (release_queue, queue, &pending->queues, link) {
        ASSERT(queue->link.next->previous == &queue->link && queue->first);
        for (const range *each = queue->first; each; each = each->chain)
            ASSERT(each->state == RANGE_PENDING && !each->chain == (each == queue->last));
    }
}
#endif
