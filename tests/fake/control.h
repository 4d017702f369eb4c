/* How a test steers and inspects a fake driver.
 *
 * A fake has two devices. Queued work runs as late as it can: when the host waits for it, or when
 * polls have run out of patience. Device addresses cannot be dereferenced. A call that the real
 * driver would reject fails, is printed, and counts as a violation. So does queued work whose
 * memory was freed or unmapped before it ran, which also loses the device. */
#ifndef FAKE_CONTROL_H
#define FAKE_CONTROL_H

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

#define FAKE_DEVICE_COUNT 2

enum fake_error {
    FAKE_OK,
    FAKE_INVALID_VALUE,
    FAKE_OUT_OF_MEMORY,
    FAKE_NOT_INITIALIZED,
    FAKE_NO_DEVICE,
    FAKE_INVALID_DEVICE,
    FAKE_INVALID_CONTEXT,
    FAKE_INVALID_HANDLE,
    FAKE_NOT_READY,
    FAKE_NOT_SUPPORTED,
    FAKE_LOST,
    FAKE_UNKNOWN,
    FAKE_ILLEGAL_STATE,
    FAKE_CAPTURE_UNSUPPORTED,
    FAKE_CAPTURE_INVALIDATED,
    FAKE_CAPTURE_MERGE,
    FAKE_CAPTURE_UNMATCHED,
    FAKE_CAPTURE_UNJOINED,
    FAKE_CAPTURE_ISOLATION,
    FAKE_CAPTURE_IMPLICIT,
    FAKE_CAPTURED_EVENT,
    FAKE_CAPTURE_WRONG_THREAD
};

/* What exists on one device. */
struct fake_usage {
    uint64_t device_bytes; /* blocks, as the driver rounds them, and pages */
    uint64_t host_bytes;
    uint64_t address_bytes;
    uint64_t blocks, host_blocks, reservations, pages, mappings, streams, events;
    uint64_t contexts; /* made, or references to the primary one */
};

/* How a page can be shared. */
enum {
    FAKE_EXPORTABLE = 1 << 0,
    FAKE_RDMA_CAPABLE = 1 << 1
};

struct fake_gate;

/* python/tests/fake_cuda.py declares its first entries again, so new ones go at the end. */
struct fake_control {
    /* Queues a gate, as a kernel that spins would be: the stream is busy until `release`. For a
     * default stream, `device` picks the primary context. The gate outlives the stream's handle.
     * NULL if there is no such stream, or if it captures. */
    struct fake_gate *(*hold)(int device, void *stream);
    /* Once for each gate. The work behind it still runs only when something needs it. */
    void (*release)(struct fake_gate *gate);
    /* Runs all the work that no gate holds back. */
    void (*run)(void);
    /* How many threads are blocked behind a gate. */
    unsigned (*waiters)(void);
    /* A busy stream answers "not ready" this many times, 8 at first, and then does the work. */
    void (*set_patience)(unsigned polls);
    /* Reads device or page-locked memory as it is now. False unless all of it is accessible. */
    bool (*peek)(void *destination, uint64_t address, uint64_t size);

    /* Calls so far of the function with this name, which has no version suffix, or of all. */
    uint64_t (*calls)(const char *name);
    /* Includes queued work that is bound to touch memory which is gone. */
    uint64_t (*violations)(void);
    /* The first one's message, or "". */
    const char *(*first_violation)(void);
    struct fake_usage (*usage)(int device);

    /* 80 GiB at first. */
    void (*set_capacity)(int device, uint64_t bytes);
    /* A larger address reservation is out of memory. */
    void (*limit_reservations)(uint64_t bytes);
    void (*set_virtual_memory)(bool supported);
    /* The nth call from now, counted from 1, fails with `error` and does nothing; with `lasting`,
     * so does each later one. An nth of 0 turns this off. A NULL name counts every call except
     * those that a real driver fails only when misused: releases, and context switches. */
    void (*fail)(const char *name, uint64_t nth, enum fake_error error, bool lasting);
    uint64_t (*injected_failures)(void);
    /* Drops the device's work and fails its calls for ever. Releases fail, but do release. */
    void (*lose_device)(int device);
    /* The driver tears itself down in an exit handler that it registers as it starts. With this,
     * any later call aborts the process. */
    void (*crash_after_teardown)(void);
    /* Freeing a block of the device then waits for every stream, as it does in a real driver, and
     * as freeing one of the host always does. */
    void (*make_frees_wait)(void);

    /* A pageable source is then read only when the copy runs, as NVIDIA's documents allow. */
    void (*read_pageable_late)(void);
    /* The devices offer both ways to share pages at first. A page that asks for one that is
     * `broken` can be made and mapped, but no device gets access to it, as under WSL2. */
    void (*set_sharing)(unsigned offered, unsigned broken);
    /* Whether the devices can reach each other, as they can at first, and what a grant of one's
     * pages to the other answers. */
    void (*set_peers)(bool linked, enum fake_error grant);
    /* Whether `device` may use all of these bytes. */
    bool (*can_use)(int device, uint64_t address, uint64_t size);
};

/* Returns once that many threads are blocked behind a gate. */
static inline void fake_await_waiters(const struct fake_control *control, unsigned count)
{
    while (control->waiters() < count)
        sched_yield();
}

#endif
