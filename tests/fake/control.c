/* The controls that tests reach through dlsym. */
#include "core.h"

#include <stdlib.h>

static struct fake_gate *hold(int device, void *handle)
{
    pthread_mutex_lock(&fake.lock);
    struct fake_gate *gate = NULL;
    struct fake_stream *stream = fake_stream_find(&fake.primary[device], (uintptr_t)handle);
    if (stream && !stream->capture) {
        gate = fake_checked(calloc(1, sizeof *gate));
        fake_submit(stream, &(struct fake_work){.action = FAKE_GATE, .gate = gate});
    }
    pthread_mutex_unlock(&fake.lock);
    return gate;
}

static void release(struct fake_gate *gate)
{
    pthread_mutex_lock(&fake.lock);
    gate->open = true;
    if (gate->dropped)
        free(gate);
    pthread_cond_broadcast(&fake.changed);
    pthread_mutex_unlock(&fake.lock);
}

static void run(void)
{
    pthread_mutex_lock(&fake.lock);
    fake_run_all();
    pthread_mutex_unlock(&fake.lock);
}

static unsigned waiters(void)
{
    pthread_mutex_lock(&fake.lock);
    unsigned count = fake.waiters;
    pthread_mutex_unlock(&fake.lock);
    return count;
}

static void make_frees_wait(void)
{
    pthread_mutex_lock(&fake.lock);
    fake.frees_wait = true;
    pthread_mutex_unlock(&fake.lock);
}

static void set_patience(unsigned polls)
{
    pthread_mutex_lock(&fake.lock);
    fake.patience = polls;
    pthread_mutex_unlock(&fake.lock);
}

static bool peek(void *destination, uint64_t address, uint64_t size)
{
    pthread_mutex_lock(&fake.lock);
    const struct fake_region *region = fake_region_find(address, 1);
    bool accessible = region && fake_accessible(region->device, address, size, fake_epoch());
    if (accessible)
        fake_move_bytes((uintptr_t)destination, address, size);
    pthread_mutex_unlock(&fake.lock);
    return accessible;
}

static uint64_t calls(const char *name)
{
    pthread_mutex_lock(&fake.lock);
    uint64_t count = fake_calls(name);
    pthread_mutex_unlock(&fake.lock);
    return count;
}

static uint64_t violations(void)
{
    pthread_mutex_lock(&fake.lock);
    fake_audit_work();
    uint64_t count = fake.violations;
    pthread_mutex_unlock(&fake.lock);
    return count;
}

static const char *first_violation(void)
{
    return violations() > 0 ? fake.first_violation : "";
}

static struct fake_usage usage(int device)
{
    pthread_mutex_lock(&fake.lock);
    struct fake_usage snapshot = fake.devices[device].usage;
    pthread_mutex_unlock(&fake.lock);
    return snapshot;
}

static void set_capacity(int device, uint64_t bytes)
{
    pthread_mutex_lock(&fake.lock);
    fake.devices[device].capacity = bytes;
    pthread_mutex_unlock(&fake.lock);
}

static void limit_reservations(uint64_t bytes)
{
    pthread_mutex_lock(&fake.lock);
    fake.reservation_limit = bytes;
    pthread_mutex_unlock(&fake.lock);
}

static void set_virtual_memory(bool supported)
{
    pthread_mutex_lock(&fake.lock);
    fake.virtual_memory = supported;
    pthread_mutex_unlock(&fake.lock);
}

static void fail(const char *name, uint64_t nth, enum fake_error error, bool lasting)
{
    pthread_mutex_lock(&fake.lock);
    fake_fail(name, nth, error, lasting);
    pthread_mutex_unlock(&fake.lock);
}

static uint64_t injected_failures(void)
{
    pthread_mutex_lock(&fake.lock);
    uint64_t count = fake.injected_failures;
    pthread_mutex_unlock(&fake.lock);
    return count;
}

static void lose_device(int device)
{
    pthread_mutex_lock(&fake.lock);
    fake_lose_device(device);
    pthread_mutex_unlock(&fake.lock);
}

static void crash_after_teardown(void)
{
    pthread_mutex_lock(&fake.lock);
    fake.crashes_after_teardown = true;
    pthread_mutex_unlock(&fake.lock);
}

static void read_pageable_late(void)
{
    pthread_mutex_lock(&fake.lock);
    fake.reads_pageable_late = true;
    pthread_mutex_unlock(&fake.lock);
}

static void set_sharing(unsigned offered, unsigned broken)
{
    pthread_mutex_lock(&fake.lock);
    fake.offered_sharing = offered;
    fake.broken_sharing = broken;
    pthread_mutex_unlock(&fake.lock);
}

static void set_peers(bool linked, enum fake_error grant)
{
    pthread_mutex_lock(&fake.lock);
    fake.peers_linked = linked;
    fake.peer_grant = grant;
    pthread_mutex_unlock(&fake.lock);
}

static bool can_use(int device, uint64_t address, uint64_t size)
{
    pthread_mutex_lock(&fake.lock);
    bool accessible = fake_accessible(device, address, size, fake_epoch());
    pthread_mutex_unlock(&fake.lock);
    return accessible;
}

FAKE_EXPORT const struct fake_control fake_driver_control = {
    .hold = hold,
    .release = release,
    .run = run,
    .waiters = waiters,
    .set_patience = set_patience,
    .make_frees_wait = make_frees_wait,
    .peek = peek,
    .calls = calls,
    .violations = violations,
    .first_violation = first_violation,
    .usage = usage,
    .set_capacity = set_capacity,
    .limit_reservations = limit_reservations,
    .set_virtual_memory = set_virtual_memory,
    .fail = fail,
    .injected_failures = injected_failures,
    .lose_device = lose_device,
    .crash_after_teardown = crash_after_teardown,
    .read_pageable_late = read_pageable_late,
    .set_sharing = set_sharing,
    .set_peers = set_peers,
    .can_use = can_use,
};
