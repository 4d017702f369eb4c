/* What every backend's devices, controllers and paging must do. */
#include "harness.h"

#include <stdlib.h>

SETUP_TEST(memory, describes_a_device)
{
    uint32_t count = 0;
    gpumem_device_info info = {.struct_size = sizeof info};
    OK(plugin->count_devices(&services, &count));
    cr_assert_geq(count, 1);
    OK(plugin->describe_device(&services, 0, &info));
    cr_assert_str_not_empty(info.name);
    cr_assert(info.capabilities & GPUMEM_DEVICE_ADDRESSES);

    uint64_t available = 0;
    device = open_device(0);
    OK(plugin->free_memory(device, &available));
    cr_assert(available > 0 && available <= info.total_bytes);
}

DEVICE_TEST(memory, every_kind_is_aligned_and_keeps_its_bytes)
{
    void *queue = new_queue();
    for (gpumem_kind kind = GPUMEM_KIND_STORAGE; kind <= GPUMEM_KIND_PINNED; kind++) {
        gpumem_memory_properties properties = properties_of(kind);
        gpumem_block block = new_block(kind, properties.block_unit);
        cr_assert_geq(properties.alignment, 256);
        cr_assert(block.address != 0 && block.address % properties.alignment == 0);

        uint8_t *pattern = new_pattern(block.size, kind);
        OK(queues->write(queue, &block, 0, pattern, block.size));
        expect_bytes(queue, &block, 0, pattern, block.size);
        if (kind != GPUMEM_KIND_STORAGE)
            cr_assert_eq(memcmp(map_block(&block), pattern, block.size), 0);
        free(pattern);
        free_block(&block);
    }
    queues->destroy(queue);
}

DEVICE_TEST(memory, an_import_shares_its_owners_bytes)
{
    void *queue = new_queue();
    gpumem_block owner = new_block(GPUMEM_KIND_STORAGE, 2 * MIB);
    gpumem_block imported = blank_block(GPUMEM_KIND_STORAGE, owner.size);
    imported.flags = GPUMEM_BLOCK_IMPORTED;
    FAILS(plugin->storage->import(device, &imported), GPUMEM_ERROR_INVALID_ARGUMENT, "import");
    imported.handle = UINT64_MAX - 7;
    FAILS(plugin->storage->import(device, &imported), GPUMEM_ERROR_INVALID_ARGUMENT, "import");

    imported.handle = owner.handle;
    OK(plugin->storage->import(device, &imported));
    cr_assert_eq(imported.address, owner.address);
    OK(queues->fill(queue, &imported, 100, 7, 1000));
    expect_filled(queue, &owner, 100, 7, 1000);
    queues->destroy(queue);
    free_block(&owner);
}

DEVICE_TEST(paging, pages_of_several_sizes_form_one_range)
{
    uint64_t unit = page_unit();
    void *queue = new_queue();
    gpumem_block range = new_range(64 * GIB);
    cr_assert_eq(range.address % unit, 0);
    gpumem_page pages[3];
    pages[1] = new_page(2 * unit);
    pages[2] = new_page(unit);
    pages[0] = new_page(unit);

    uint64_t offset = 40 * GIB;
    OK(plugin->paging->map(device, &range, offset, pages, 2));
    OK(plugin->paging->map(device, &range, offset + 3 * unit, pages + 2, 1));
    uint8_t *pattern = new_pattern(4 * unit, 1);
    OK(queues->write(queue, &range, offset, pattern, 4 * unit));
    expect_bytes(queue, &range, offset, pattern, 4 * unit);

    /* Not the runs that were mapped. */
    plugin->paging->unmap(device, &range, offset + unit, pages + 1, 2);
    expect_bytes(queue, &range, offset, pattern, unit);
    plugin->paging->unmap(device, &range, offset, pages, 1);

    OK(plugin->paging->map(device, &range, 0, pages + 1, 1));
    expect_bytes(queue, &range, 0, pattern + unit, 2 * unit);
    plugin->paging->unmap(device, &range, 0, pages + 1, 1);

    free(pattern);
    destroy_pages(pages, 3);
    plugin->paging->unreserve(device, &range);
    queues->destroy(queue);
}

DEVICE_TEST(paging, a_page_moves_while_its_work_is_held)
{
    uint64_t unit = page_unit();
    void *queue = new_queue();
    gpumem_block range = new_range(8 * unit);
    gpumem_page page = new_page(unit);
    OK(plugin->paging->map(device, &range, 0, &page, 1));

    struct gate *gate = backend_hold(queue);
    OK(queues->fill(queue, &range, 0, 1, unit));
    OK(plugin->paging->map(device, &range, 5 * unit, &page, 1));
    OK(queues->fill(queue, &range, 5 * unit, 2, 100));
    backend_open_gate(gate);

    expect_filled(queue, &range, 0, 2, 100);
    plugin->paging->unmap(device, &range, 0, &page, 1);
    expect_filled(queue, &range, 5 * unit + 100, 1, unit - 100);

    plugin->paging->unmap(device, &range, 5 * unit, &page, 1);
    destroy_pages(&page, 1);
    plugin->paging->unreserve(device, &range);
    queues->destroy(queue);
}

DEVICE_TEST(paging, an_impossible_reservation_fails)
{
    gpumem_block range = blank_block(GPUMEM_KIND_STORAGE, 0 - page_unit());
    cr_assert_neq(plugin->paging->reserve(device, &range), GPUMEM_OK);
    cr_assert_str_not_empty(last_message());
}
