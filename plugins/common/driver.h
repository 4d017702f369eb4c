/* What the shared controllers need from a driver of the CUDA family.
 *
 * Addresses are unified: one number names host or device memory. Apart from the first five, each
 * function is called with its device entered. */
#ifndef GPU_DRIVER_H
#define GPU_DRIVER_H

#include <gpumem/status.h>

#include <stdbool.h>

struct gpu_device;

struct gpu_result {
    int code;         /* the driver's own; 0 is success */
    const char *call; /* the driver function that gave it */
};

/* What a query of unfinished work answers, in CUDA and in HIP. */
#define GPU_NOT_READY 600

/* They agree on these too: the capture mode that forbids no call, and the answer about the legacy
 * stream while a stream that it is ordered with captures. */
#define GPU_CAPTURE_RELAXED 2
#define GPU_CAPTURE_IMPLICIT 906

/* No driver's own code: this driver, or this process, cannot do what was asked. */
#define GPU_UNAVAILABLE (-1)

static inline struct gpu_result gpu_readiness(struct gpu_result result, bool *ready)
{
    *ready = result.code == 0;
    if (result.code == GPU_NOT_READY)
        result.code = 0;
    return result;
}

struct gpu_location {
    enum {
        GPU_PAGEABLE, /* or anything else that the driver does not know */
        GPU_PAGE_LOCKED,
        GPU_DEVICE_MEMORY
    } memory;
    int ordinal; /* of the device that has the memory */
};

struct gpu_rows {
    uint64_t to, to_pitch;
    uint64_t from, from_pitch;
    uint64_t width, height;
};

struct gpu_driver {
    const char *name; /* for messages */
    /* OUT_OF_MEMORY, DEVICE_LOST or DRIVER, and INVALID_ARGUMENT for a value that was refused. */
    gpumem_status (*classify)(int code);
    const char *(*error_name)(int code);
    /* Makes the device current on this thread, and `leave` restores what was. */
    struct gpu_result (*enter)(const struct gpu_device *device, uintptr_t *saved);
    void (*leave)(uintptr_t saved);
    /* Sets this thread's capture mode, and gives the one that it had. */
    struct gpu_result (*exchange_capture_mode)(int *mode);

    struct gpu_result (*allocate)(uint64_t size, uint64_t *address);
    struct gpu_result (*free)(uint64_t address);
    /* Cached, page-locked and visible to kernels. */
    struct gpu_result (*allocate_host)(uint64_t size, void **pointer);
    struct gpu_result (*host_address)(void *pointer, uint64_t *address);
    struct gpu_result (*free_host)(
        void *pointer); /* waits for all streams, and spoils no capture */
    /* Optional: the same of memory that the process has already. */
    struct gpu_result (*lock_host)(void *pointer, uint64_t size);
    struct gpu_result (*unlock_host)(void *pointer);
    struct gpu_result (*free_memory)(uint64_t *size);
    struct gpu_result (*locate)(uint64_t address, struct gpu_location *out);

    /* Needed only by a device with a page_unit. */
    struct gpu_result (*reserve)(uint64_t size, uint64_t alignment, uint64_t *address);
    struct gpu_result (*unreserve)(uint64_t address, uint64_t size);
    struct gpu_result (*create_page)(const struct gpu_device *device, uint64_t size,
                                     uint64_t *page);
    struct gpu_result (*destroy_page)(uint64_t page);
    struct gpu_result (*map)(uint64_t address, uint64_t size, uint64_t page);
    struct gpu_result (*grant_access)(const struct gpu_device *device, uint64_t address,
                                      uint64_t size);
    struct gpu_result (*unmap)(uint64_t address, uint64_t size);
    bool unmaps_runs; /* one unmap may cover several mappings */
    /* Also for a device with a page_unit. These may be GPU_UNAVAILABLE. The first
     * comes before each making of an exportable page and each import. The descriptor of an import
     * is above 0, and is closed afterwards. */
    struct gpu_result (*prepare_sharing)(const struct gpu_device *device);
    struct gpu_result (*create_exportable_page)(const struct gpu_device *device, uint64_t size,
                                                uint64_t *page);
    struct gpu_result (*export_page)(uint64_t page, int *descriptor);
    struct gpu_result (*import_page)(int descriptor, uint64_t *page);
    struct gpu_result (*read_uuid)(const struct gpu_device *device, uint8_t uuid[16]);
    /* Needed only for peers.h. A peer is named by its ordinal, and a grant to it leaves the access
     * of other devices as it was. */
    struct gpu_result (*can_reach)(int peer, const struct gpu_device *owner, bool *can);
    struct gpu_result (*grant_peer)(int peer, uint64_t address, uint64_t size);

    void *legacy_stream; /* the handle to use for the default stream */
    struct gpu_result (*create_stream)(void **stream); /* not ordered with the legacy stream */
    struct gpu_result (*destroy_stream)(void *stream);
    bool destroys_busy_streams; /* without waiting, and their work and events go on */
    struct gpu_result (*query_stream)(void *stream, bool *idle);
    struct gpu_result (*synchronize_stream)(void *stream);
    struct gpu_result (*is_capturing)(void *stream, bool *capturing);
    /* Optional. */
    struct gpu_result (*owns_stream)(const struct gpu_device *device, void *stream, bool *owns);

    /* Optional: is_capturing as the driver gives it, since every allocation asks. It needs no
     * device entered, and takes no default stream. The result and `status` are both 0 if the stream
     * does not capture. */
    int (*capture_status)(void *stream, int *status);
    /* Optional: a number that no other stream has had. It spoils the stream's capture. Needed where
     * busy streams are destroyed, and with capture_status. May be GPU_UNAVAILABLE. */
    struct gpu_result (*stream_serial)(void *stream, uint64_t *serial);
    /* Optional, and called without entering. If the thread's current context is a part of the
     * device's, with a default stream of its own, gives that context, and otherwise NULL. */
    void *(*current_part)(const struct gpu_device *device);
    /* Optional: records all of the device's streams in the event. May be GPU_UNAVAILABLE. */
    struct gpu_result (*record_device)(const struct gpu_device *device, void *event);
    /* The capture that a stream is in, and its graph, which is NULL if the capture has failed. */
    struct gpu_result (*find_capture)(void *stream, uint64_t *number, void **graph);
    /* As gpumem_queues.watch_graph. May be GPU_UNAVAILABLE. */
    struct gpu_result (*watch_graph)(void *graph, void (*gone)(void *), void *context);

    struct gpu_result (*create_event)(void **event);
    struct gpu_result (*destroy_event)(void *event);
    struct gpu_result (*record_event)(void *event, void *stream);
    struct gpu_result (*query_event)(void *event, bool *complete);
    struct gpu_result (*synchronize_event)(void *event);
    struct gpu_result (*wait_event)(void *stream, void *event);
    /* Holds the stream until a 64-bit word of page-locked memory is at `value` or past it. May be
     * GPU_UNAVAILABLE. */
    struct gpu_result (*wait_word)(void *stream, uint64_t address, uint64_t value);

    /* Any source, a pageable one too, may be read as late as the stream gets there. */
    struct gpu_result (*copy)(void *stream, uint64_t to, uint64_t from, uint64_t size);
    struct gpu_result (*copy_rows)(void *stream, const struct gpu_rows *rows);
    struct gpu_result (*fill)(void *stream, uint64_t address, uint8_t byte, uint64_t size);
};

#endif
