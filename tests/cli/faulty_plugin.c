/* A backend with a fault that its settings choose, to show what replay --verify catches.
 *
 * A copy out of storage is held until its queue is waited for or next writes, which is as late as
 * a real device could run it. It serves one thread and one device. */
#include <gpumem/plugin.h>

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_QUEUES = 16,
    MAX_HELD = 1024,
    ALIGNMENT = 256,
    SHARED_SIZE = 64 << 20,
    FIRST_ADDRESS = 4096 /* of each block, modulo 2^32: its page edges are not at round offsets */
};

typedef struct held_copy {
    void *to;
    const void *from;
    size_t size;
} held_copy;

typedef struct lazy_queue {
    uint64_t signalled;
    uint64_t reached;
    size_t held_count;
    held_copy held[MAX_HELD];
} lazy_queue;

static const gpumem_plugin_setting settings[] = {
    {"overlap", GPUMEM_SETTING_SWITCH, "off"},     /* blocks start inside one another */
    {"alias", GPUMEM_SETTING_SWITCH, "off"},       /* blocks lie apart, over the same memory */
    {"early_fence", GPUMEM_SETTING_SWITCH, "off"}, /* a busy queue's signal shows at once */
    {"bad_address", GPUMEM_SETTING_SIZE, "0"},     /* the byte here, modulo 2^32, is flipped */
    {NULL, GPUMEM_SETTING_TEXT, NULL},
};

static const gpumem_services *runtime;
static lazy_queue queues[MAX_QUEUES];
static size_t queue_count;
static uint64_t block_count;
static unsigned char shared_memory[SHARED_SIZE];

static uint64_t setting(const char *key)
{
    return runtime->setting_number(runtime, key);
}

static unsigned char *bytes_of(const gpumem_block *block, uint64_t offset)
{
    return (unsigned char *)block->state + offset;
}

static void drain(lazy_queue *queue)
{
    for (size_t i = 0; i < queue->held_count; i++)
        memcpy(queue->held[i].to, queue->held[i].from, queue->held[i].size);
    queue->held_count = 0;
    queue->reached = queue->signalled;
}

static void describe_memory(void *device, gpumem_kind kind, gpumem_memory_properties *out)
{
    (void)device;
    (void)kind;
    out->alignment = ALIGNMENT;
}

static gpumem_status allocate_block(void *device, gpumem_block *block)
{
    (void)device;
    bool is_storage = block->kind == GPUMEM_KIND_STORAGE;
    block_count++;
    block->address = is_storage && setting("overlap") ? block_count * ALIGNMENT : block_count << 32;
    block->address += FIRST_ADDRESS;
    block->handle = block->address;
    if (is_storage && setting("alias") && block->size <= SHARED_SIZE)
        block->state = shared_memory;
    else if (posix_memalign(&block->state, ALIGNMENT, block->size) != 0)
        return runtime->fail(GPUMEM_ERROR_OUT_OF_MEMORY, "no room");
    return GPUMEM_OK;
}

static void free_block(void *device, gpumem_block *block)
{
    (void)device;
    /* After an early fence a held copy may still name the block. */
    for (size_t i = 0; i < queue_count; i++)
        drain(&queues[i]);
    if (block->state != shared_memory)
        free(block->state);
}

static gpumem_status map_block(void *device, const gpumem_block *block, void **out)
{
    (void)device;
    *out = block->state;
    return GPUMEM_OK;
}

static gpumem_status create_queue(void *device, void **out)
{
    (void)device;
    if (queue_count == MAX_QUEUES)
        return runtime->fail(GPUMEM_ERROR_OUT_OF_MEMORY, "too many queues");
    *out = &queues[queue_count++];
    return GPUMEM_OK;
}

static void destroy_queue(void *queue)
{
    drain(queue);
}

static gpumem_status signal_queue(void *state, uint64_t value)
{
    lazy_queue *queue = state;
    queue->signalled = value;
    if (!queue->held_count || setting("early_fence"))
        queue->reached = value;
    return GPUMEM_OK;
}

static int reaches(void *device, const void *memory, uint64_t size)
{
    (void)device;
    return memory && size;
}

static gpumem_status poll_queue(void *queue, uint64_t *out)
{
    *out = ((lazy_queue *)queue)->reached;
    return GPUMEM_OK;
}

static gpumem_status wait_on_host(void *state, uint64_t value, uint64_t timeout_ns)
{
    (void)timeout_ns;
    lazy_queue *queue = state;
    if (queue->reached < value)
        drain(queue);
    return GPUMEM_OK;
}

static gpumem_status wait_for_queue(void *queue, void *other, uint64_t value)
{
    (void)queue;
    return wait_on_host(other, value, GPUMEM_FOREVER);
}

static gpumem_status copy_bytes(void *state, const gpumem_block *to, uint64_t to_offset,
                                const gpumem_block *from, uint64_t from_offset, uint64_t size)
{
    lazy_queue *queue = state;
    bool is_held = from->kind == GPUMEM_KIND_STORAGE && to->kind != GPUMEM_KIND_STORAGE;
    if (queue->held_count == MAX_HELD)
        drain(queue);
    queue->held[queue->held_count++] =
        (held_copy){bytes_of(to, to_offset), bytes_of(from, from_offset), size};
    if (is_held)
        return GPUMEM_OK;
    drain(queue);
    uint64_t distance = setting("bad_address") - (uint32_t)(to->address + to_offset);
    if (to->kind == GPUMEM_KIND_STORAGE && distance < size)
        *bytes_of(to, to_offset + distance) ^= 1;
    return GPUMEM_OK;
}

static gpumem_status fill_bytes(void *queue, const gpumem_block *block, uint64_t offset,
                                uint8_t byte, uint64_t size)
{
    drain(queue);
    memset(bytes_of(block, offset), byte, size);
    return GPUMEM_OK;
}

static gpumem_status write_bytes(void *queue, const gpumem_block *block, uint64_t offset,
                                 const void *source, uint64_t size)
{
    drain(queue);
    memcpy(bytes_of(block, offset), source, size);
    return GPUMEM_OK;
}

static gpumem_status read_bytes(void *queue, void *destination, const gpumem_block *block,
                                uint64_t offset, uint64_t size)
{
    drain(queue);
    memcpy(destination, bytes_of(block, offset), size);
    return GPUMEM_OK;
}

static gpumem_status count_devices(const gpumem_services *services, uint32_t *out)
{
    (void)services;
    *out = 1;
    return GPUMEM_OK;
}

static gpumem_status describe_device(const gpumem_services *services, uint32_t index,
                                     gpumem_device_info *out)
{
    (void)services;
    (void)index;
    memcpy(out->name, "faulty", sizeof "faulty");
    out->total_bytes = 1 << 30;
    out->capabilities = GPUMEM_DEVICE_ADDRESSES | GPUMEM_DEVICE_SOFTWARE;
    return GPUMEM_OK;
}

static gpumem_status open_device(const gpumem_services *services, uint32_t index, void **out)
{
    (void)index;
    runtime = services;
    *out = queues;
    return GPUMEM_OK;
}

static void close_device(void *device)
{
    (void)device;
}

const gpumem_plugin *gpumem_plugin_entry(const gpumem_services *services)
{
    (void)services;
    static const gpumem_controller controller = {
        .struct_size = sizeof controller,
        .properties = describe_memory,
        .allocate = allocate_block,
        .free = free_block,
        .map = map_block,
    };
    static const gpumem_queues queue_table = {
        .struct_size = sizeof queue_table,
        .create = create_queue,
        .destroy = destroy_queue,
        .signal = signal_queue,
        .poll = poll_queue,
        .wait = wait_on_host,
        .wait_queue = wait_for_queue,
        .copy = copy_bytes,
        .fill = fill_bytes,
        .write = write_bytes,
        .read = read_bytes,
        .reaches = reaches,
    };
    static const gpumem_plugin plugin = {
        .struct_size = sizeof plugin,
        .abi_version = GPUMEM_PLUGIN_ABI_VERSION,
        .settings = settings,
        .count_devices = count_devices,
        .describe_device = describe_device,
        .open_device = open_device,
        .close_device = close_device,
        .storage = &controller,
        .staging = &controller,
        .uniform = &controller,
        .pinned = &controller,
        .queues = &queue_table,
    };
    return &plugin;
}
