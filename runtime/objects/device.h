/* A device: a plugin's open device under a pool manager. */
#ifndef GPUMEM_OBJECTS_DEVICE_H
#define GPUMEM_OBJECTS_DEVICE_H

#include "base/crew.h"
#include "base/log.h"
#include "pool/manager.h"

#include <gpumem/accounting.h>

enum {
    BARE_BUCKET_BITS = 7
};

struct gpumem_device {
    manager manager; /* first, so that a pool leads to its device */
    driver driver;
    atomic_size_t references; /* handles, arenas, and members that have holds */
    atomic_size_t handles;
    atomic_size_t users;       /* handles and streams, through which the application can allocate */
    struct checker *checker;   /* NULL outside the checking mode */
    struct recorder *recorder; /* NULL unless it is being recorded */
    gpumem_runtime *runtime;
    const device_settings *settings; /* these three are the runtime's */
    const logger *log;
    crew *crew;
    atomic_uint pipelines; /* that are running */
    /* Running pipelines share it, and one that needs the staging pool to itself takes it alone. It
     * comes before every other lock. */
    pthread_rwlock_t pipelines_lock;

    /* Both come before lanes' locks, and neither is held with the manager's. */
    pthread_mutex_t mapping_lock;
    pthread_mutex_t failures_lock;
    atomic_size_t marked_buffers;
    uint64_t failure_count;

    /* Guarded by the manager's lock: */
    gpumem_oom_callback oom_callback;
    void *oom_context;
    /* These three are also used without it: */
    struct graph *_Atomic graphs;
    struct bare_stream *_Atomic bare_streams[1 << BARE_BUCKET_BITS];
    atomic_bool has_collector; /* a thread that waits for the graphs to go */
    size_t bare_count;
};

static inline gpumem_device *device_of(const lane *lane)
{
    return (gpumem_device *)lane->pool->manager;
}

static inline bool device_has_addresses(const gpumem_device *device)
{
    return device->driver.info.capabilities & GPUMEM_DEVICE_ADDRESSES;
}

/* Fails unless this process may take the device's locks. */
gpumem_status device_check(gpumem_device *device, const char *caller);

/* The same, and gives the pool of a kind that the caller named. */
gpumem_status device_pool(gpumem_device *device, gpumem_kind kind, const char *caller, pool **out);

/* One of the device's users is gone. The caller still holds the device. */
void device_drop_user(gpumem_device *device);

/* Keeps the device open for another object. */
gpumem_device *device_hold(gpumem_device *device);

/* Undoes that. Any waiting for queued work is left to another thread, unless the device is
 * wrapped. */
void device_release_without_waiting(gpumem_device *device);

#endif
