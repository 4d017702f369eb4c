/* The CUDA plugin on a driver that fails. */
#include "backend_cuda.h"

#include <gpumem/cuda.h>

#include <dlfcn.h>
#include <pthread.h>

Test(cuda_fault, a_missing_library_is_named)
{
    if (dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL))
        cr_skip_test("this machine has a libcuda.so.1");
    uint32_t count = 0;
    load_plugin();
    FAILS(plugin->count_devices(&services, &count), GPUMEM_ERROR_NOT_FOUND,
          "cannot load libcuda.so.1");
}

SETUP_TEST(cuda_fault, no_device_is_explained)
{
    need_fake();
    uint32_t count = 0;
    fake->fail("cuInit", 1, FAKE_NO_DEVICE, false);
    FAILS(plugin->count_devices(&services, &count), GPUMEM_ERROR_NOT_FOUND,
          "cuInit gave CUDA_ERROR_NO_DEVICE");
}

DEVICE_TEST(cuda_fault, a_message_names_the_call_and_the_error)
{
    need_fake();
    gpumem_block block = blank_block(GPUMEM_KIND_STORAGE, 4 * MIB);
    fake->limit_reservations(2 * MIB);
    FAILS(plugin->paging->reserve(device, &block), GPUMEM_ERROR_OUT_OF_MEMORY,
          "cuMemAddressReserve failed with CUDA_ERROR_OUT_OF_MEMORY");
    fake->fail(NULL, 1, FAKE_INVALID_VALUE, false);
    FAILS(plugin->storage->allocate(device, &block), GPUMEM_ERROR_DRIVER,
          "cuMemAlloc failed with CUDA_ERROR_INVALID_VALUE");
}

DEVICE_TEST(cuda_fault, refused_rows_are_copied_one_by_one)
{
    need_fake();
    void *queue = new_queue();
    gpumem_block block = new_block(GPUMEM_KIND_STORAGE, 2 * MIB);
    OK(queues->write(queue, &block, 0, "abcd......", 10));
    fake->fail("cuMemcpy2DAsync", 1, FAKE_INVALID_VALUE, true);
    gpumem_copy_2d copy = {sizeof copy, &block, 5, 3, &block, 0, 2, 2, 2};
    OK(queues->copy_2d(queue, &copy));
    cr_assert_eq(fake->injected_failures(), 1);
    expect_bytes(queue, &block, 0, "abcd.ab.cd", 10);
    queues->destroy(queue);
    free_block(&block);
}

static void *wait_until_lost(void *queue)
{
    FAILS(queues->wait(queue, 1, GPUMEM_FOREVER), GPUMEM_ERROR_DEVICE_LOST, "cuEventSynchronize");
    return NULL;
}

DEVICE_TEST(cuda_fault, a_lost_device_fails_calls_and_still_releases)
{
    need_fake();
    pthread_t waiter;
    void *queue = new_queue();
    gpumem_block block = new_block(GPUMEM_KIND_STORAGE, 2 * MIB);
    struct gate *gate = backend_hold(queue);
    OK(queues->signal(queue, 1));
    cr_assert_eq(pthread_create(&waiter, NULL, wait_until_lost, queue), 0);
    fake_await_waiters(fake, 1);
    fake->lose_device(0);
    pthread_join(waiter, NULL);

    uint64_t value = 0;
    FAILS(queues->poll(queue, &value), GPUMEM_ERROR_DEVICE_LOST, "CUDA_ERROR_ILLEGAL_ADDRESS");
    FAILS(queues->signal(queue, 2), GPUMEM_ERROR_DEVICE_LOST, "cuStreamQuery");
    FAILS(queues->fill(queue, &block, 0, 0, 1), GPUMEM_ERROR_DEVICE_LOST, "the device is lost");
    queues->destroy(queue);
    free_block(&block);
    cr_assert(strstr(last_message(), "cuMemsetD8Async"), "a release replaced the message");
    backend_open_gate(gate);
}

/* Each part of the scenario stops at its first failure, and undoes what it had done. */
static gpumem_status use_queues(const gpumem_block *to, const gpumem_block *from)
{
    void *first = NULL;
    void *second = NULL;
    char bytes[8] = "";
    gpumem_copy_2d copy = {sizeof copy, to, 0, 16, from, 0, 8, 4, 4};
    gpumem_status status = queues->create(device, &first);
    status = status ? status : queues->create(device, &second);
    status = status ? status : queues->write(first, from, 0, bytes, sizeof bytes);
    status = status ? status : queues->fill(first, to, 0, 1, KIB);
    status = status ? status : queues->signal(first, 1);
    status = status ? status : queues->copy_2d(first, &copy);
    status = status ? status : queues->signal(first, 2);
    status = status ? status : queues->wait_queue(second, first, 2);
    status = status ? status : queues->wait(first, 1, GPUMEM_FOREVER - 1);
    status = status ? status : queues->wait(first, 2, GPUMEM_FOREVER);
    status = status ? status : queues->read(second, bytes, to, 0, sizeof bytes);
    fake->run();
    if (first)
        queues->destroy(first);
    if (second)
        queues->destroy(second);
    return status;
}

static gpumem_status use_pages(const gpumem_block *range, const gpumem_block *pinned)
{
    gpumem_page pages[] = {{.size = 2 * MIB}, {.size = 4 * MIB}, {.size = 2 * MIB}};
    gpumem_status status = GPUMEM_OK;
    size_t count = 0;
    while (count < 3 && status == GPUMEM_OK) {
        status = plugin->paging->create_page(device, GPUMEM_KIND_STORAGE, &pages[count]);
        count += status == GPUMEM_OK;
    }
    status = status ? status : plugin->paging->map(device, range, 0, pages, count);
    if (status == GPUMEM_OK) {
        status = use_queues(range, pinned);
        plugin->paging->unmap(device, range, 0, pages, count);
    }
    destroy_pages(pages, count);
    return status;
}

static gpumem_status run_scenario(void)
{
    gpumem_block pinned = blank_block(GPUMEM_KIND_PINNED, 2 * MIB);
    gpumem_block range = blank_block(GPUMEM_KIND_STORAGE, GIB);
    uint32_t count = 0;
    gpumem_status status = plugin->count_devices(&services, &count);
    status = status ? status : plugin->open_device(&services, 0, &device);
    if (status != GPUMEM_OK)
        return status;
    const gpumem_cuda_extension *cuda = plugin->extension(device, GPUMEM_CUDA_EXTENSION, 1);
    status = cuda->grant_peer(device, 1);
    status = status ? status : plugin->pinned->allocate(device, &pinned);
    if (status != GPUMEM_OK)
        return status;
    status = plugin->paging->reserve(device, &range);
    if (status == GPUMEM_OK) {
        status = use_pages(&range, &pinned);
        plugin->paging->unreserve(device, &range);
    }
    free_block(&pinned);
    return status;
}

SETUP_TEST(cuda_fault, each_driver_call_may_fail_once_or_for_good)
{
    need_fake();
    for (int lasting = 0; lasting <= 1; lasting++) {
        uint64_t nth = 1;
        int recovered = 0;
        for (;; nth++) {
            uint64_t failures = fake->injected_failures();
            fake->fail(NULL, nth, FAKE_UNKNOWN, lasting);
            gpumem_status status = run_scenario();
            finish();
            if (fake->injected_failures() == failures) {
                OK(status);
                break;
            }
            if (status == GPUMEM_OK)
                recovered++;
            else
                FAILS(status, GPUMEM_ERROR_DRIVER, "CUDA_ERROR_UNKNOWN");
        }
        cr_assert_gt(nth, 30);
        /* The driver's own allocation stands in if either call that locks our memory fails, and
         * pages are shared less if one of the four calls that try a page does. */
        cr_assert_eq(recovered, lasting ? 0 : 2 + 4);
    }
}
