/* The broken plugin's device queue, finish and inspect. */
#include "check/broken.h"

#include <stdatomic.h>
#include <stddef.h>

enum {
    SEATS = 16
};

static gpumem_queues inner;
static void *_Atomic device_queue;

/* The queues that a faulty plugin remembers. The cases that meet it make theirs on one thread. */
static void *seats[SEATS];

static bool misses_queues(void)
{
    return has_fault("misses_older") || has_fault("misses_newer") || has_fault("misses_retired");
}

bool has_bare_race(void)
{
    return misses_queues() || has_fault("early_finish") || has_fault("early_device_wait") ||
           has_fault("no_device_wait_queue") || has_fault("early_device_finish") ||
           has_fault("one_finish_at_a_time");
}

static void reseat(const void *old, void *new)
{
    for (size_t i = 0; i < SEATS; i++) {
        if (seats[i] == old) {
            seats[i] = new;
            return;
        }
    }
}

static gpumem_status create(void *device, void **out)
{
    gpumem_status status = inner.create(device, out);
    if (!status && !has_fault(device_queue ? "misses_newer" : "misses_older"))
        reseat(NULL, *out);
    return status;
}

static void retire(void *queue)
{
    if (has_fault("misses_retired") || has_fault("inherited_serial"))
        reseat(queue, NULL);
}

static void destroy(void *queue)
{
    if (queue == device_queue)
        device_queue = NULL;
    reseat(queue, NULL);
    inner.destroy(queue);
}

static gpumem_status create_device_queue(void *device, void **out)
{
    gpumem_status status =
        (misses_queues() ? inner.create : inner.create_device_queue)(device, out);
    device_queue = status ? NULL : *out;
    return status;
}

static gpumem_status signal_value(void *queue, uint64_t value)
{
    if (queue != device_queue)
        return inner.signal(queue, value);
    if (has_fault("no_device_fence"))
        return GPUMEM_ERROR_UNSUPPORTED;
    if (has_fault("wrong_refusal"))
        return GPUMEM_ERROR_DRIVER;
    for (size_t i = 0; misses_queues() && i < SEATS; i++)
        if (seats[i])
            (void)inner.finish(seats[i]);
    gpumem_status status = inner.signal(queue, value);
    if (status || !has_fault("refusal_counts"))
        return status;
    (void)inner.wait(queue, value, GPUMEM_FOREVER);
    return GPUMEM_ERROR_UNSUPPORTED;
}

static gpumem_status wait_value(void *queue, uint64_t value, uint64_t timeout_ns)
{
    return queue == device_queue && has_fault("early_device_wait")
               ? GPUMEM_OK
               : inner.wait(queue, value, timeout_ns);
}

static gpumem_status wait_queue(void *queue, void *other, uint64_t value)
{
    return other == device_queue && has_fault("no_device_wait_queue")
               ? GPUMEM_OK
               : inner.wait_queue(queue, other, value);
}

static gpumem_status finish(void *queue)
{
    static atomic_uint inside;
    bool has_company = inside++ && has_fault("one_finish_at_a_time");
    bool is_early = has_fault(queue == device_queue ? "early_device_finish" : "early_finish");
    gpumem_status status = has_company || is_early ? GPUMEM_OK : inner.finish(queue);
    inside--;
    return status;
}

/* Counts from 1, and is 0 for a stream that has none. */
static uint64_t seat_of(const void *native)
{
    for (size_t i = 0; i < SEATS; i++)
        if (seats[i] && inner.native(seats[i]) == native)
            return i + 1;
    return 0;
}

static gpumem_status inspect(void *device, void *native, int is_alive, gpumem_stream_facts *out)
{
    static uint64_t calls;
    gpumem_status status = inner.inspect(device, native, is_alive, out);
    if (has_fault("shared_slot") || (has_fault("slot_needs_life") && !is_alive))
        out->slot = 0;
    if (has_fault("slot_lost_in_death"))
        out->slot = seat_of(native);
    if (has_fault("phantom_capture"))
        out->capture = 1;
    if (has_fault("no_serial"))
        out->serial = 0;
    if (has_fault("restless_serial"))
        out->serial = ++calls;
    if (has_fault("inherited_serial")) {
        out->serial = 1;
        out->slot = seat_of(native);
    }
    return status;
}

void break_bare(gpumem_queues *table)
{
    inner = *table;
    table->signal = signal_value;
    table->wait = wait_value;
    table->wait_queue = wait_queue;
    table->finish = finish;
    table->create_device_queue = create_device_queue;
    table->inspect = inspect;
    table->destroy = destroy;
    if (misses_queues() || has_fault("slot_lost_in_death") || has_fault("inherited_serial")) {
        table->create = create;
        table->retire = retire;
    }
}
