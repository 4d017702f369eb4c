/* The storage controller: ordinary memory, limited as a GPU's is. */
#include "device.h"
#include "system.h"

#include <inttypes.h>

/* The container counts a page only once it is touched, which the program may do at any time. */
static bool container_has_room(const struct host_device *device, uint64_t size)
{
    uint64_t room = cgroup_memory_room(&device->container);
    return size <= room && host_paging_untouched(device) <= room - size;
}

gpumem_status host_storage_charge(struct host_device *device, uint64_t size)
{
    if (device->is_contained && !container_has_room(device, size))
        return device->services->fail(GPUMEM_ERROR_OUT_OF_MEMORY,
                                      "the host device cannot give %" PRIu64 " bytes within the "
                                      "container's memory limit (see [host] overcommit)",
                                      size);
    uint64_t used = atomic_load(&device->used);
    do {
        if (size > device->capacity - used)
            return device->services->fail(GPUMEM_ERROR_OUT_OF_MEMORY,
                                          "the host device cannot give %" PRIu64 " bytes: %" PRIu64
                                          " of its %" PRIu64 " are free (see [host] memory)",
                                          size, device->capacity - used, device->capacity);
    } while (!atomic_compare_exchange_weak(&device->used, &used, used + size));
    return GPUMEM_OK;
}

void host_storage_refund(struct host_device *device, uint64_t size)
{
    atomic_fetch_sub(&device->used, size);
}

static void storage_properties(void *state, gpumem_kind kind, gpumem_memory_properties *out)
{
    const struct host_device *device = state;
    (void)kind;
    out->capacity = device->capacity;
    out->alignment = HOST_ALIGNMENT;
    out->block_unit = host_system_page_size();
    out->page_unit = device->page_file >= 0 ? HOST_PAGE_UNIT : 0;
}

static gpumem_status storage_allocate(void *state, gpumem_block *block)
{
    struct host_device *device = state;
    gpumem_status status = host_storage_charge(device, block->size);
    if (status != GPUMEM_OK)
        return status;
    status = host_system_allocate(device->services, block);
    if (status != GPUMEM_OK)
        host_storage_refund(device, block->size);
    return status;
}

static void storage_free(void *state, gpumem_block *block)
{
    host_system_free(block);
    host_storage_refund(state, block->size);
}

static gpumem_status storage_import(void *state, gpumem_block *block)
{
    const struct host_device *device = state;
    if (block->handle == 0 || block->size > UINTPTR_MAX - block->handle)
        return device->services->fail(GPUMEM_ERROR_INVALID_ARGUMENT,
                                      "cannot import %" PRIu64 " bytes at %#" PRIx64
                                      ": the handle must be a pointer to them",
                                      block->size, block->handle);
    host_block_place(block, (void *)(uintptr_t)block->handle);
    return GPUMEM_OK;
}

const gpumem_controller host_storage = {
    .struct_size = sizeof host_storage,
    .properties = storage_properties,
    .allocate = storage_allocate,
    .free = storage_free,
    .import = storage_import,
};
