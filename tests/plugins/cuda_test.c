/* The CUDA plugin's contexts and memory. */
#include "backend_cuda.h"

#include <gpumem/cuda.h>

static CUcontext current_context(void)
{
    CUcontext context = NULL;
    DRIVER(cuCtxGetCurrent, &context);
    return context;
}

static void *use_device(void *unused)
{
    (void)unused;
    CUcontext before = current_context();
    void *queue = new_queue();
    gpumem_block block = new_block(GPUMEM_KIND_STORAGE, 2 * MIB);
    OK(queues->fill(queue, &block, 0, 4, KIB));
    signal_and_wait(queue, 1);
    expect_filled(queue, &block, 0, 4, KIB);
    queues->destroy(queue);
    free_block(&block);
    cr_assert_eq(current_context(), before);
    return NULL;
}

DEVICE_TEST(cuda, the_callers_context_is_left_as_it_was)
{
    cr_assert_null(current_context());
    on_another_thread(use_device, NULL);

    CUcontext own = NULL;
    DRIVER(cuCtxCreate, &own, 0, 0);
    use_device(NULL);
    DRIVER(cuCtxDestroy, own);
}

DEVICE_TEST(cuda, a_current_context_is_not_pushed_again)
{
    need_fake();
    enter_primary(0);
    uint64_t pushes = fake->calls("cuCtxPushCurrent");
    use_device(NULL);
    cr_assert_eq(fake->calls("cuCtxPushCurrent"), pushes);
    leave_primary(0);
}

SETUP_TEST(cuda, the_second_device_works_while_the_first_is_current)
{
    need_fake();
    device = open_device(1);
    enter_primary(0);
    use_device(NULL);
    gpumem_page page = new_page(2 * MIB);
    cr_assert_eq(fake->usage(0).device_bytes, 0);
    cr_assert_eq(fake->usage(1).device_bytes, 2 * MIB);
    destroy_pages(&page, 1);
    leave_primary(0);
}

SETUP_TEST(cuda, wraps_the_applications_context)
{
    gpumem_cuda_device native = {.struct_size = sizeof native};
    gpumem_device_info info = {.struct_size = sizeof info};
    FAILS(plugin->wrap_device(&services, NULL, &info, &device), GPUMEM_ERROR_INVALID_ARGUMENT,
          "gpumem_cuda_device");
    FAILS(plugin->wrap_device(&services, &native, &info, &device), GPUMEM_ERROR_INVALID_ARGUMENT,
          "context is NULL");

    int count = 0;
    CUcontext popped = NULL;
    DRIVER(cuInit, 0);
    DRIVER(cuDeviceGetCount, &count);
    DRIVER(cuCtxCreate, &native.context, 0, count - 1);
    DRIVER(cuCtxPopCurrent, &popped);
    OK(plugin->wrap_device(&services, &native, &info, &device));
    cr_assert_eq(info.index, (uint32_t)count - 1);
    cr_assert_gt(info.total_bytes, 0);
    use_device(NULL);

    CUcontext owner = NULL;
    void *queue = new_queue();
    DRIVER(cuCtxPushCurrent, native.context);
    DRIVER(cuStreamGetCtx, queues->native(queue), &owner);
    cr_assert_eq(owner, native.context);
    queues->destroy(queue);
    plugin->close_device(device);
    device = NULL;
    DRIVER(cuCtxDestroy, native.context);
}

DEVICE_TEST(cuda, a_stream_of_another_context_is_refused)
{
    CUcontext own = NULL;
    CUstream stream = NULL;
    void *queue = NULL;
    DRIVER(cuCtxCreate, &own, 0, 0);
    DRIVER(cuStreamCreate, &stream, 0);
    FAILS(queues->wrap(device, stream, &queue), GPUMEM_ERROR_INVALID_ARGUMENT, "another context");
    DRIVER(cuStreamDestroy, stream);
    DRIVER(cuCtxDestroy, own);
}

DEVICE_TEST(cuda, only_device_memory_is_imported)
{
    char ordinary[16];
    gpumem_block pinned = new_block(GPUMEM_KIND_PINNED, 2 * MIB);
    gpumem_block storage = new_block(GPUMEM_KIND_STORAGE, 2 * MIB);
    gpumem_block block = blank_block(GPUMEM_KIND_STORAGE, sizeof ordinary);
    block.handle = (uintptr_t)ordinary;
    FAILS(plugin->storage->import(device, &block), GPUMEM_ERROR_INVALID_ARGUMENT, "device memory");
    block.handle = pinned.handle;
    FAILS(plugin->storage->import(device, &block), GPUMEM_ERROR_INVALID_ARGUMENT, "device memory");
    if (fake) {
        void *second = open_device(1);
        block.handle = storage.handle;
        FAILS(plugin->storage->import(second, &block), GPUMEM_ERROR_INVALID_ARGUMENT,
              "of device 0 into device 1");
        plugin->close_device(second);
    }
    free_block(&pinned);
    free_block(&storage);
}

DEVICE_TEST(cuda, a_run_of_pages_takes_one_grant_and_one_unmap)
{
    need_fake();
    gpumem_block range = new_range(GIB);
    gpumem_page pages[] = {new_page(2 * MIB), new_page(8 * MIB), new_page(2 * MIB)};
    uint64_t grants = fake->calls("cuMemSetAccess");
    uint64_t unmaps = fake->calls("cuMemUnmap");
    OK(plugin->paging->map(device, &range, 0, pages, 3));
    plugin->paging->unmap(device, &range, 0, pages, 3);
    cr_assert_eq(fake->calls("cuMemSetAccess"), grants + 1);
    cr_assert_eq(fake->calls("cuMemUnmap"), unmaps + 1);
    destroy_pages(pages, 3);
    plugin->paging->unreserve(device, &range);
}

DEVICE_TEST(cuda, memory_is_aligned_for_textures)
{
    int of_address = 0;
    int of_pitch = 0;
    DRIVER(cuDeviceGetAttribute, &of_address, CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT, 0);
    DRIVER(cuDeviceGetAttribute, &of_pitch, CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT, 0);
    uint64_t alignment = properties_of(GPUMEM_KIND_STORAGE).alignment;
    cr_assert_eq(alignment % (uint64_t)of_address, 0);
    cr_assert_eq(alignment % (uint64_t)of_pitch, 0);
    cr_assert_eq(properties_of(GPUMEM_KIND_PINNED).alignment, alignment);
    cr_assert_eq(properties_of(GPUMEM_KIND_UNIFORM).alignment, 256);
}

SETUP_TEST(cuda, a_device_without_virtual_memory_is_not_paged)
{
    need_fake();
    fake->set_virtual_memory(false);
    device = open_device(0);
    cr_assert_eq(properties_of(GPUMEM_KIND_STORAGE).page_unit, 0);
    use_device(NULL);
}
