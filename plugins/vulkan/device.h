/* A Vulkan device, opened or wrapped, and the tables that its files provide. */
#ifndef VULKAN_DEVICE_H
#define VULKAN_DEVICE_H

#include "binary.h"
#include "physical.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#define VULKAN_KINDS 4
#define VULKAN_PAGE_UNIT (UINT64_C(2) << 20)
/* Of the largest size, in sparseAddressSpaceSize. The heap starts with two, one of them for
 * persistent buffers, and needs as much again for views. */
#define VULKAN_RANGES_THAT_FIT 4

/* Residency lets a range be used while parts are unbound, and aliasing lets a page be in several.
 */
#define VULKAN_RANGE_FLAGS                                                                         \
    (VK_BUFFER_CREATE_SPARSE_BINDING_BIT | VK_BUFFER_CREATE_SPARSE_RESIDENCY_BIT |                 \
     VK_BUFFER_CREATE_SPARSE_ALIASED_BIT)

/* The one that CUDA also exports and imports. */
#define VULKAN_HANDLE_TYPE VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT

#define VULKAN_CALL(device, function, ...)                                                         \
    vulkan_check((device)->services, #function, (device)->call.function(__VA_ARGS__))

/* One of a stream's submissions; see stream.h. */
struct vulkan_wait {
    struct vulkan_semaphore *semaphore;
    uint64_t ticket;
};

struct vulkan_queue {
    VkQueue handle;
    pthread_mutex_t lock;
    /* The device's deadlock.lock guards these. The last is where a search has got to. */
    struct vulkan_step *oldest_step, *newest_step, *next_step;
    /* The placement lock guards the rest. placement.c explains the words. */
    uint32_t stream_count;      /* of those whose home it is */
    struct vulkan_wait blocker; /* its last blocking submission, or zeroes */
    bool has_guest;             /* a guest has blocked it since it was last clear */
    bool is_being_blocked;      /* the holder of `lock` is making a blocking submission */
};

enum vulkan_sharing {
    VULKAN_PRIVATE,
    VULKAN_EXPORTABLE,
    VULKAN_IMPORTED /* its bytes count against its exporter's budget */
};

/* One vkAllocateMemory. A page's handle points to one of these. */
struct vulkan_memory {
    VkDeviceMemory handle;
    uint32_t type;
    enum vulkan_sharing sharing;
    uint64_t size;
    VkBuffer dedicated_to; /* of a shared page, on NVIDIA's driver; it is never bound */
};

/* The state of a block or a range. A block for resources has only `memory`. */
struct vulkan_buffer {
    VkBuffer handle;
    uint64_t size;
    uint64_t address;
    struct vulkan_memory memory; /* none behind a range */
    uint64_t memory_offset;
    struct vulkan_buffer *previous, *next;
};

/* The queue families that may use gpumem's buffers. */
struct vulkan_families {
    struct vulkan_queue *transfer_queue; /* NULL if there is none that gpumem can use */
    uint32_t count;                      /* with more than one, buffers are concurrent */
    uint32_t indexes[VULKAN_MAX_FAMILIES];
};

struct vulkan_device {
    const gpumem_services *services;
    struct vulkan_instance instance;
    struct vulkan_physical physical;
    struct vulkan_functions call;
    gpumem_vulkan_device native; /* with the application's lock callbacks, if it gave any */
    VkDevice handle;
    bool owned;

    struct vulkan_queue *queues; /* in the order of native.queues, and then the transfer queue */
    uint32_t *stream_queues;     /* indexes of those that streams run on */
    uint32_t stream_queue_count;
    uint32_t home_count; /* those past this many are spare, and serve only guests */
    /* Taken after a queue's lock. It is held over no driver call that can wait. */
    pthread_mutex_t placement_lock;
    struct {
        /* Taken after a queue's lock, and held over no driver call that can wait. */
        pthread_mutex_t lock;
        atomic_size_t open_waits; /* may be read without the lock */
        uint64_t records_made;
        struct vulkan_signals signals;
    } deadlock;                      /* see deadlock.c */
    struct vulkan_queue *bind_queue; /* NULL if none can bind */
    bool binds_share_queue;
    struct vulkan_families families;

    VkBufferUsageFlags usage;
    uint64_t alignment;
    uint32_t types[VULKAN_KINDS];
    uint32_t uniform_overflow_type;
    uint32_t mappable_type; /* for storage, or VULKAN_NO_TYPE */
    struct vulkan_buffer *fill_bytes;

    pthread_mutex_t lock; /* guards the following, and is held over no driver call */
    struct vulkan_buffer *buffers;
    uint64_t heap_used[VK_MAX_MEMORY_HEAPS];
    uint32_t allocation_count;
    uint64_t sparse_bytes;

    struct {
        pthread_mutex_t bind_lock; /* guards bind_fence; taken before a queue's lock */
        VkFence bind_fence;        /* null if the device does not page */
        uint32_t type;
        uint64_t max_range;
        const char *why_none;       /* NULL if the device pages */
        const char *why_not_shared; /* NULL if its pages can be exported and imported */
    } pages;
};

static inline uint64_t vulkan_least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t vulkan_most(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* The size of the application's struct, or 0 if it is none that any release could have. `first` is
 * its size in the first release that had it, which a struct_size of 0 stands for. */
static inline size_t vulkan_struct_size(const void *given, size_t first)
{
    size_t size = given ? *(const size_t *)given : 1;
    return !size ? first : size >= first && size <= 4096 ? size : 0;
}

#define VULKAN_FIRST_DEVICE_SIZE offsetof(gpumem_vulkan_device, transfer_queue)

/* device.c. These copy a struct that begins with struct_size from and to the application's. */
gpumem_status vulkan_struct_read(const gpumem_services *services, void *ours, size_t our_size,
                                 const void *given, size_t first, const char *name);
gpumem_status vulkan_struct_write(const gpumem_services *services, void *given, const void *ours,
                                  size_t our_size, size_t first, const char *name);

/* For a struct that has not grown yet. `given` is not NULL. */
#define VULKAN_READ(services, type, ours, given)                                                   \
    (((const type *)(given))->struct_size == sizeof(type)                                          \
         ? (*(ours) = *(const type *)(given), (gpumem_status)GPUMEM_OK)                            \
         : vulkan_struct_read(services, ours, sizeof(type), given, sizeof(type), #type))

/* Makes a device over handles that were checked. Closing it destroys the VkDevice only
 * once `owned` is set. */
gpumem_status vulkan_device_create(const gpumem_services *services,
                                   const struct vulkan_instance *instance,
                                   const struct vulkan_physical *physical,
                                   const gpumem_vulkan_device *native, struct vulkan_device **out);
void vulkan_device_close(void *state);
gpumem_status vulkan_device_get_native(void *state, gpumem_vulkan_device *out);
void vulkan_queue_lock(struct vulkan_device *device, struct vulkan_queue *queue);
void vulkan_queue_unlock(struct vulkan_device *device, struct vulkan_queue *queue);

/* open.c and wrap.c */
gpumem_status vulkan_count_devices(const gpumem_services *services, uint32_t *out);
gpumem_status vulkan_describe_device(const gpumem_services *services, uint32_t index,
                                     gpumem_device_info *out);
gpumem_status vulkan_open_device(const gpumem_services *services, uint32_t index, void **out);
gpumem_status vulkan_wrap_device(const gpumem_services *services, const void *native,
                                 gpumem_device_info *info, void **out);

/* memory.c */
gpumem_status vulkan_memory_open(struct vulkan_device *device);
void vulkan_memory_properties(void *state, gpumem_kind kind, gpumem_memory_properties *out);
/* Sets the handle of memory whose other fields say what is wanted. It is not IMPORTED. */
gpumem_status vulkan_memory_allocate(struct vulkan_device *device, struct vulkan_memory *memory);
/* The two halves of that. If the second fails it undoes the first. `chain` extends the request. */
gpumem_status vulkan_memory_charge(struct vulkan_device *device,
                                   const struct vulkan_memory *memory);
VkResult vulkan_memory_request(struct vulkan_device *device, struct vulkan_memory *memory,
                               const void *chain);
void vulkan_memory_free(struct vulkan_device *device, const struct vulkan_memory *memory);
gpumem_status vulkan_memory_left(void *state, uint64_t *out);

/* buffer.c */
gpumem_status vulkan_buffer_probe(struct vulkan_device *device, uint64_t size,
                                  VkBufferCreateFlags flags, VkMemoryRequirements *out);
/* A buffer with memory of its own, or a sparse one with none. */
gpumem_status vulkan_buffer_allocate(struct vulkan_device *device, uint32_t type, uint64_t size,
                                     struct vulkan_buffer **out);
gpumem_status vulkan_buffer_reserve(struct vulkan_device *device, uint64_t size,
                                    VkBufferCreateFlags flags, struct vulkan_buffer **out);
/* Memory with no buffer. `chain` extends the request. */
gpumem_status vulkan_buffer_allocate_bare(struct vulkan_device *device, uint32_t type,
                                          uint64_t size, const void *chain,
                                          struct vulkan_buffer **out);
void vulkan_buffer_destroy(struct vulkan_device *device, struct vulkan_buffer *buffer);
/* 0 on a device without addresses. */
uint64_t vulkan_buffer_address(const struct vulkan_device *device, VkBuffer handle);
/* Whether the plugin made this buffer, and if so its size and address. */
bool vulkan_buffer_find(struct vulkan_device *device, VkBuffer handle, uint64_t *size,
                        uint64_t *address);

static inline void vulkan_block_set(gpumem_block *block, struct vulkan_buffer *buffer)
{
    block->handle = (uint64_t)buffer->handle;
    block->address = buffer->address;
    block->state = buffer;
}

/* storage.c. The host-visible controllers allocate and free in the same way. */
gpumem_status vulkan_block_allocate(void *state, gpumem_block *block);
void vulkan_block_free(void *state, gpumem_block *block);
gpumem_status vulkan_block_describe(void *state, void *block_state, uint64_t offset,
                                    gpumem_vulkan_memory_info *out);

/* visible.c. Mappable storage has the same entries. */
gpumem_status vulkan_block_map(void *state, const gpumem_block *block, void **out);
void vulkan_block_unmap(void *state, const gpumem_block *block);
gpumem_status vulkan_block_flush(void *state, const gpumem_block *block, uint64_t offset,
                                 uint64_t size);
gpumem_status vulkan_block_invalidate(void *state, const gpumem_block *block, uint64_t offset,
                                      uint64_t size);

/* paging.c. A device that lacks what paging needs still opens, and uses plain blocks. */
gpumem_status vulkan_paging_open(struct vulkan_device *device);

static inline struct vulkan_memory *vulkan_page_memory(const gpumem_page *page)
{
    return (struct vulkan_memory *)(uintptr_t)page->handle;
}

/* sharing.c. The first says why the device cannot export and import pages, or gives NULL. */
const char *vulkan_sharing_obstacle(const struct vulkan_device *device);
gpumem_status vulkan_sharing_export(void *state, gpumem_kind kind, const gpumem_page *page,
                                    gpumem_page_origin *origin, int *descriptor);
/* As vulkan_memory_allocate, for IMPORTED memory. The descriptor stays the caller's. */
gpumem_status vulkan_sharing_import(struct vulkan_device *device, struct vulkan_memory *memory,
                                    const gpumem_page_origin *origin, int descriptor);

/* transfers.c */
gpumem_status vulkan_transfers_open(struct vulkan_device *device);

extern const gpumem_controller vulkan_storage;
extern const gpumem_controller vulkan_visible;
extern const gpumem_paging vulkan_paging;
extern const gpumem_queues vulkan_queues;

#endif
