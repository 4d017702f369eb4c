/* What the HIP plugin does beyond the suite that all plugins share. */
#include "backend.h"

#include <gpumem/hip.h>

static void use_device(void)
{
    void *queue = new_queue();
    gpumem_block block = new_block(GPUMEM_KIND_STORAGE, 2 * MIB);
    OK(queues->fill(queue, &block, 0, 4, KIB));
    OK(queues->signal(queue, 1));
    cr_assert_eq(poll_queue(queue), 0, "no query was answered with hipErrorNotReady");
    OK(queues->wait(queue, 1, GPUMEM_FOREVER));
    uint8_t byte = 0;
    cr_assert(fake->peek(&byte, block.address, 1) && byte == 4);
    queues->destroy(queue);
    free_block(&block);
}

static int current_device(void)
{
    int ordinal = -1;
    HIP(hipGetDevice, &ordinal);
    return ordinal;
}

SETUP_TEST(hip, the_callers_device_is_left_as_it_was)
{
    for (int own = 0; own < 2; own++) {
        device = open_device((uint32_t)own);
        HIP(hipSetDevice, !own);
        use_device();
        gpumem_block block = new_block(GPUMEM_KIND_STORAGE, 2 * MIB);
        cr_assert_eq(fake->usage(own).device_bytes, 2 * MIB);
        free_block(&block);
        cr_assert_eq(current_device(), !own);
        finish();
    }
}

DEVICE_TEST(hip, a_current_device_is_not_set_again)
{
    use_device();
    cr_assert_eq(fake->calls("hipSetDevice"), 0);
}

DEVICE_TEST(hip, no_release_is_left_with_an_error_of_ours)
{
    for (int release = 5; release <= 7; release++) {
        set_release(HIP_RELEASE(release, 4));
        gpumem_block block = blank_block(GPUMEM_KIND_STORAGE, 1024 * GIB);
        FAILS(plugin->storage->allocate(device, &block), GPUMEM_ERROR_OUT_OF_MEMORY,
              "hipMalloc failed with hipErrorOutOfMemory");
        cr_assert_eq(hip.hipPeekAtLastError(), hipSuccess);

        void *queue = new_queue();
        struct gate *gate = backend_hold(queue);
        OK(queues->signal(queue, 1));
        for (int pending = 0; pending < 2; pending++) {
            if (pending) {
                fake->fail("hipInit", 1, FAKE_UNKNOWN, false);
                hip.hipInit(0);
            }
            cr_assert_eq(poll_queue(queue), 0);
            cr_assert_eq(hip.hipGetLastError(),
                         pending && release == 7 ? hipErrorUnknown : hipSuccess);
        }
        backend_open_gate(gate);
        OK(queues->wait(queue, 1, GPUMEM_FOREVER));
        queues->destroy(queue);
    }
}

SETUP_TEST(hip, the_applications_last_error_is_kept)
{
    fake->fail("hipInit", 1, FAKE_INVALID_HANDLE, false);
    hip.hipInit(0);
    device = open_device(1);
    gpumem_device_info info = {.struct_size = sizeof info};
    OK(plugin->describe_device(&services, 1, &info));
    use_device();
    char ordinary = 0;
    cr_assert_eq(queues->reaches(device, &ordinary, 1), 0);
    cr_assert_eq(hip.hipGetLastError(), hipErrorInvalidHandle);
}

SETUP_TEST(hip, no_device_is_explained)
{
    const enum fake_error answers[] = {FAKE_NO_DEVICE, FAKE_INVALID_DEVICE};
    for (size_t i = 0; i < 2; i++) {
        uint32_t count = 0;
        fake->fail("hipInit", 1, answers[i], false);
        FAILS(plugin->count_devices(&services, &count), GPUMEM_ERROR_NOT_FOUND,
              "finds no AMD GPU (hipInit gave hipError");
        cr_assert_eq(hip.hipPeekAtLastError(), hipSuccess);
    }
}

SETUP_TEST(hip, each_call_that_opens_a_device_may_fail)
{
    HIP(hipInit, 0);
    uint64_t nth = 0;
    while (!device) {
        fake->fail(NULL, ++nth, FAKE_UNKNOWN, false);
        gpumem_status status = plugin->open_device(&services, 1, &device);
        if (fake->injected_failures() == nth)
            FAILS(status, GPUMEM_ERROR_DRIVER, "hipErrorUnknown");
        else
            OK(status);
        cr_assert_eq(hip.hipPeekAtLastError(), hipSuccess);
        cr_assert_eq(current_device(), 0);
    }
    cr_assert_gt(nth, 5);
}

SETUP_TEST(hip, paging_is_opt_in_and_needs_rocm_6_and_virtual_memory)
{
    for (int release = 5; release <= 7; release++)
        for (int supported = 0; supported <= 1; supported++) {
            set_release(HIP_RELEASE(release, 4));
            fake->set_virtual_memory(supported);
            device = open_device(0);
            gpumem_memory_properties properties = properties_of(GPUMEM_KIND_STORAGE);
            cr_assert(properties.flags & GPUMEM_MEMORY_PAGING_OPT_IN);
            cr_assert_eq(properties.page_unit, supported && release > 5 ? 2 * MIB : 0);
            use_device();
            finish();
        }
}

SETUP_TEST(hip, pages_are_unmapped_one_by_one_and_peers_may_use_them)
{
    set_setting("peer_access", 1);
    device = open_device(0);
    gpumem_block range = new_range(GIB);
    gpumem_page pages[] = {new_page(2 * MIB), new_page(8 * MIB), new_page(2 * MIB)};
    OK(plugin->paging->map(device, &range, 0, pages, 3));
    HIP(hipSetDevice, 1);
    HIP(hipMemsetAsync, (void *)(uintptr_t)range.address, 6, 12 * MIB, NULL);
    HIP(hipStreamSynchronize, NULL);

    plugin->paging->unmap(device, &range, 0, pages, 3);
    cr_assert_eq(fake->calls("hipMemUnmap"), 3);
    destroy_pages(pages, 3);
    plugin->paging->unreserve(device, &range);
}

/* Device 1 fills a page that was mapped before `admit` ran, and one that was mapped after. */
static void expect_admission(void (*admit)(void))
{
    gpumem_block range = new_range(GIB);
    gpumem_page pages[] = {new_page(2 * MIB), new_page(2 * MIB)};
    OK(plugin->paging->map(device, &range, 0, &pages[0], 1));
    cr_assert_eq(fake->calls("hipMemSetAccess"), 1, "a peer was admitted before it was needed");
    admit();
    OK(plugin->paging->map(device, &range, 2 * MIB, &pages[1], 1));
    HIP(hipSetDevice, 1);
    HIP(hipMemsetAsync, (void *)(uintptr_t)range.address, 6, 4 * MIB, NULL);
    HIP(hipStreamSynchronize, NULL);
    plugin->paging->unmap(device, &range, 0, pages, 2);
    destroy_pages(pages, 2);
    plugin->paging->unreserve(device, &range);
}

static void open_peer(void)
{
    plugin->close_device(open_device(1));
}

DEVICE_TEST(hip, a_peer_that_is_opened_may_use_the_pages)
{
    expect_admission(open_peer);
}

static void grant_peer(void)
{
    const gpumem_hip_extension *table = plugin->extension(device, GPUMEM_HIP_EXTENSION, 1);
    cr_assert_not_null(table);
    FAILS(table->grant_peer(device, 2), GPUMEM_ERROR_INVALID_ARGUMENT, "no device 2");
    OK(table->grant_peer(device, 1));
}

DEVICE_TEST(hip, a_peer_that_is_asked_for_may_use_the_pages)
{
    cr_assert_null(plugin->extension(device, GPUMEM_HIP_EXTENSION, 2));
    cr_assert_null(plugin->extension(device, "gpumem.cuda", 1));
    expect_admission(grant_peer);
}

DEVICE_TEST(hip, storage_has_the_devices_texture_alignment)
{
    int alignment = 0;
    HIP(hipDeviceGetAttribute, &alignment, hipDeviceAttributeTextureAlignment, 0);
    cr_assert_gt(alignment, 256, "the fake asks for no more than every allocation has");
    cr_assert_eq(properties_of(GPUMEM_KIND_STORAGE).alignment, (uint64_t)alignment);
}

DEVICE_TEST(hip, only_the_devices_own_memory_and_streams_are_taken)
{
    char ordinary = 0;
    void *second = open_device(1);
    gpumem_block pinned = new_block(GPUMEM_KIND_PINNED, 2 * MIB);
    gpumem_block storage = new_block(GPUMEM_KIND_STORAGE, 2 * MIB);
    const uint64_t handles[] = {(uintptr_t)&ordinary, pinned.handle, storage.handle};
    const char *words[] = {"device memory", "device memory", "of device 0 into device 1"};
    for (size_t i = 0; i < 3; i++) {
        gpumem_block block = blank_block(GPUMEM_KIND_STORAGE, 1);
        block.handle = handles[i];
        FAILS(plugin->storage->import(second, &block), GPUMEM_ERROR_INVALID_ARGUMENT, words[i]);
    }

    void *queue = new_queue();
    void *wrapped = NULL;
    FAILS(queues->wrap(second, queues->native(queue), &wrapped), GPUMEM_ERROR_INVALID_ARGUMENT,
          "another context or device");
    queues->destroy(queue);
    free_block(&pinned);
    free_block(&storage);
    plugin->close_device(second);
}

DEVICE_TEST(hip, a_busy_stream_is_not_destroyed)
{
    void *queue = new_queue();
    struct gate *gate = backend_hold(queue);
    OK(queues->signal(queue, 1));
    queues->retire(queue);
    cr_assert_eq(fake->calls("hipStreamDestroy"), 0);
    backend_open_gate(gate);
    OK(queues->wait(queue, 1, GPUMEM_FOREVER));
    queues->destroy(queue);
}

static void *signal_one(void *queue)
{
    OK(queues->signal(queue, 1));
    return NULL;
}

DEVICE_TEST(hip, default_streams_work_from_any_thread)
{
    for (uintptr_t handle = 0; handle <= (uintptr_t)hipStreamPerThread; handle++) {
        void *queue = NULL;
        OK(queues->wrap(device, (void *)handle, &queue));
        struct gate *gate = backend_hold(queue);
        on_another_thread(signal_one, queue);
        cr_assert_eq(queues->wait(queue, 1, BRIEFLY), GPUMEM_ERROR_TIMEOUT);
        backend_open_gate(gate);
        OK(queues->wait(queue, 1, GPUMEM_FOREVER));
        queues->destroy(queue);
    }
}
