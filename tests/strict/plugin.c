/* The host plugin without its optional transfers, with exclusive staging blocks, and with
 * host-visible memory that is not coherent. It aborts when the runtime breaks a rule. */

/* The build renames the entry point of the host's sources, which must not reach this one. */
#undef gpumem_plugin_entry

#include "../../plugins/host/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define RULE(condition) rule(condition, #condition, __func__)

enum {
    ATOM = 256,
    /* What the host sees of the device's writes until it invalidates them. */
    STALE = 0xFD
};

/* The host sees a shadow that acts as a write-back cache does: a flush stores the atoms that the
 * host has changed, whole, and an invalidation throws changes away. */
typedef struct visible {
    gpumem_block memory;  /* what queues see */
    pthread_mutex_t lock; /* guards `clean` and `mapped` */
    char *shadow;
    char *clean; /* the shadow without the host's changes */
    bool mapped;
    atomic_uint transfers; /* queued and not complete */
} visible;

const gpumem_plugin *host_plugin_entry(const gpumem_services *services);

static void rule(bool holds, const char *what, const char *entry)
{
    if (holds)
        return;
    fprintf(stderr, "the strict plugin's %s needs: %s\n", entry, what);
    abort();
}

static bool is_exclusive(const gpumem_block *block)
{
    return block->kind == GPUMEM_KIND_STAGING;
}

static void properties(void *device, gpumem_kind kind, gpumem_memory_properties *out)
{
    host_visible.properties(device, kind, out);
    out->flags = GPUMEM_MEMORY_NONCOHERENT;
    if (kind == GPUMEM_KIND_STAGING)
        out->flags |= GPUMEM_MEMORY_EXCLUSIVE;
    out->flush_atom = ATOM;
}

static gpumem_status allocate(void *device, gpumem_block *block)
{
    gpumem_block memory = *block;
    gpumem_status status = host_visible.allocate(device, &memory);
    if (status)
        return status;
    visible *self = malloc(sizeof *self);
    char *shadow = mmap(NULL, 2 * block->size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    RULE(self && shadow != MAP_FAILED);
    *self = (visible){.memory = memory,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .shadow = shadow,
                      .clean = shadow + block->size};
    block->handle = memory.handle;
    block->address = memory.address;
    block->state = self;
    return GPUMEM_OK;
}

static void free_block(void *device, gpumem_block *block)
{
    visible *self = block->state;
    RULE(!self->mapped && !atomic_load(&self->transfers));
    host_visible.free(device, &self->memory);
    munmap(self->shadow, 2 * block->size);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

static void set_mapped(const gpumem_block *block, bool mapped)
{
    visible *self = block->state;
    pthread_mutex_lock(&self->lock);
    RULE(self->mapped != mapped);
    RULE(!is_exclusive(block) || !atomic_load(&self->transfers));
    self->mapped = mapped;
    pthread_mutex_unlock(&self->lock);
}

static gpumem_status map(void *device, const gpumem_block *block, void **out)
{
    (void)device;
    set_mapped(block, true);
    *out = ((visible *)block->state)->shadow;
    return GPUMEM_OK;
}

static void unmap(void *device, const gpumem_block *block)
{
    (void)device;
    set_mapped(block, false);
}

static gpumem_status synchronize(const gpumem_block *block, uint64_t offset, uint64_t size,
                                 bool flush)
{
    visible *self = block->state;
    char *memory = (char *)(uintptr_t)block->address;
    pthread_mutex_lock(&self->lock);
    RULE(self->mapped && size && offset % ATOM == 0 && size % ATOM == 0);
    RULE(offset + size <= block->size);
    for (uint64_t at = offset; at < offset + size; at += ATOM) {
        if (!flush)
            memcpy(self->shadow + at, memory + at, ATOM);
        else if (memcmp(self->shadow + at, self->clean + at, ATOM) != 0)
            memcpy(memory + at, self->shadow + at, ATOM);
        memcpy(self->clean + at, self->shadow + at, ATOM);
    }
    pthread_mutex_unlock(&self->lock);
    return GPUMEM_OK;
}

static gpumem_status flush(void *device, const gpumem_block *block, uint64_t offset, uint64_t size)
{
    (void)device;
    return synchronize(block, offset, size, true);
}

static gpumem_status invalidate(void *device, const gpumem_block *block, uint64_t offset,
                                uint64_t size)
{
    (void)device;
    return synchronize(block, offset, size, false);
}

/* Gives the block that the host's queues know. The transfer writes `written` bytes at `offset`. */
static const gpumem_block *begin_transfer(const gpumem_block *block, uint64_t offset,
                                          uint64_t written)
{
    if (block->kind == GPUMEM_KIND_STORAGE)
        return block;
    visible *self = block->state;
    pthread_mutex_lock(&self->lock);
    RULE(!is_exclusive(block) || !self->mapped);
    atomic_fetch_add(&self->transfers, 1);
    memset(self->shadow + offset, STALE, written);
    memset(self->clean + offset, STALE, written);
    pthread_mutex_unlock(&self->lock);
    return &self->memory;
}

static void count_down(void *transfers)
{
    atomic_fetch_sub((atomic_uint *)transfers, 1);
}

static void end_transfer(void *queue, const gpumem_block *block)
{
    if (block->kind != GPUMEM_KIND_STORAGE)
        RULE(!host_queue_launch(queue, count_down, &((visible *)block->state)->transfers));
}

static gpumem_status copy(void *queue, const gpumem_block *to, uint64_t to_offset,
                          const gpumem_block *from, uint64_t from_offset, uint64_t size)
{
    RULE(size && to_offset + size <= to->size && from_offset + size <= from->size);
    gpumem_status status = host_queues.copy(queue, begin_transfer(to, to_offset, size), to_offset,
                                            begin_transfer(from, 0, 0), from_offset, size);
    end_transfer(queue, to);
    end_transfer(queue, from);
    return status;
}

static gpumem_status fill(void *queue, const gpumem_block *block, uint64_t offset, uint8_t byte,
                          uint64_t size)
{
    RULE(size && offset + size <= block->size);
    gpumem_status status =
        host_queues.fill(queue, begin_transfer(block, offset, size), offset, byte, size);
    end_transfer(queue, block);
    return status;
}

static const gpumem_controller controller = {.struct_size = sizeof controller,
                                             .properties = properties,
                                             .allocate = allocate,
                                             .free = free_block,
                                             .map = map,
                                             .unmap = unmap,
                                             .flush = flush,
                                             .invalidate = invalidate};

const gpumem_plugin *gpumem_plugin_entry(const gpumem_services *services)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static gpumem_queues queues;
    static gpumem_plugin plugin;
    pthread_mutex_lock(&lock);
    if (!plugin.struct_size) {
        queues = host_queues;
        queues.copy = copy;
        queues.fill = fill;
        queues.copy_2d = NULL;
        queues.write = NULL;
        queues.read = NULL;
        queues.reaches = NULL;
        plugin = *host_plugin_entry(services);
        plugin.staging = plugin.uniform = plugin.pinned = &controller;
        plugin.queues = &queues;
    }
    pthread_mutex_unlock(&lock);
    return &plugin;
}
