/* The plugin keeps its promises on each release of ROCm, whose habits the fake has. */
#include "backend.h"
#include "plugins/parcel.h"

#include <pthread.h>
#include <unistd.h>

static const int releases[] = {HIP_RELEASE(5, 2), HIP_RELEASE(5, 6), HIP_RELEASE(5, 7),
                               HIP_RELEASE(6, 0), HIP_RELEASE(6, 1), HIP_RELEASE(6, 2),
                               HIP_RELEASE(6, 3), HIP_RELEASE(6, 4), HIP_RELEASE(7, 0),
                               HIP_RELEASE(7, 1), HIP_RELEASE(7, 2), HIP_RELEASE(7, 13)};

/* Runs its body on each release, with device 0 open. */
#define RELEASE_TEST(name)                                                                         \
    static void name(int release);                                                                 \
    SETUP_TEST(hip_release, name)                                                                  \
    {                                                                                              \
        for (size_t i = 0; i < sizeof releases / sizeof *releases; i++) {                          \
            set_release(releases[i]);                                                              \
            device = open_device(0);                                                               \
            name(releases[i]);                                                                     \
            finish();                                                                              \
        }                                                                                          \
    }                                                                                              \
    static void name(__attribute__((unused)) int release)

static void *wait_for_one(void *queue)
{
    OK(queues->wait(queue, 1, GPUMEM_FOREVER));
    return NULL;
}

/* Gives the gate that keeps the queue from reaching 1. */
static struct gate *signal_behind_gate(void *queue)
{
    struct gate *gate = backend_hold(queue);
    OK(queues->signal(queue, 1));
    return gate;
}

/* Uses the queue's pending signal in each way that does not block. */
static void expect_pending(void *queue, void *follower)
{
    cr_assert_eq(poll_queue(queue), 0);
    cr_assert_eq(queues->wait(queue, 1, 0), GPUMEM_ERROR_TIMEOUT);
    OK(queues->wait_queue(follower, queue, 1));
    OK(queues->signal(follower, 1));
    fake->run();
    cr_assert_eq(poll_queue(follower), 0);
}

static void expect_completion(void *queue, void *follower, struct gate *gate)
{
    backend_open_gate(gate);
    wait_for_one(queue);
    wait_for_one(follower);
    queues->destroy(follower);
}

RELEASE_TEST(a_blocked_thread_stalls_no_other)
{
    void *all[] = {new_queue(), NULL};
    OK(queues->wrap(device, NULL, &all[1]));
    for (size_t i = 0; i < 2; i++) {
        void *follower = new_queue();
        struct gate *gate = signal_behind_gate(all[i]);
        pthread_t waiter;
        cr_assert_eq(pthread_create(&waiter, NULL, wait_for_one, all[i]), 0);
        fake_await_waiters(fake, 1);
        expect_pending(all[i], follower);
        OK(queues->signal(all[i], 2));
        expect_completion(all[i], follower, gate);
        pthread_join(waiter, NULL);
        OK(queues->wait(all[i], 2, GPUMEM_FOREVER));
        queues->destroy(all[i]);
    }
}

RELEASE_TEST(other_queues_work_during_a_global_capture)
{
    void *capturing = new_queue();
    void *queue = new_queue();
    gpumem_block block = new_block(GPUMEM_KIND_STORAGE, 2 * MIB);
    begin_capture(capturing);
    for (uint8_t round = 1; round <= 2; round++) {
        OK(queues->fill(queue, &block, 0, round, 1));
        if (round == 1)
            signal_and_wait(queue, 1);
        else
            OK(queues->finish(queue));
        uint8_t byte = 0;
        cr_assert(fake->peek(&byte, block.address, 1) && byte == round);
    }
    cr_assert_eq(hip.hipPeekAtLastError(), hipSuccess);
    end_capture(capturing);
    queues->destroy(queue);
    queues->destroy(capturing);
    free_block(&block);
}

RELEASE_TEST(a_signal_works_during_its_streams_later_capture)
{
    void *queue = new_queue();
    void *follower = new_queue();
    struct gate *gate = signal_behind_gate(queue);
    begin_capture(queue);
    expect_pending(queue, follower);
    expect_completion(queue, follower, gate);
    end_capture(queue);
    queues->destroy(queue);
}

RELEASE_TEST(a_signal_outlives_the_applications_stream)
{
    hipStream_t stream = NULL;
    void *queue = NULL;
    void *follower = new_queue();
    HIP(hipStreamCreateWithFlags, &stream, hipStreamNonBlocking);
    OK(queues->wrap(device, stream, &queue));
    struct gate *gate = signal_behind_gate(queue);
    queues->retire(queue);
    HIP(hipStreamDestroy, stream);
    expect_pending(queue, follower);
    expect_completion(queue, follower, gate);
    queues->destroy(queue);
}

struct held {
    void *queue;
    struct gate *gate;
};

static void *hold_own_default_stream(void *argument)
{
    struct held *held = argument;
    OK(queues->wrap(device, hipStreamPerThread, &held->queue));
    held->gate = signal_behind_gate(held->queue);
    return NULL;
}

RELEASE_TEST(a_signal_outlives_a_threads_default_stream)
{
    struct held held = {0};
    void *follower = new_queue();
    on_another_thread(hold_own_default_stream, &held);
    expect_pending(held.queue, follower);
    expect_completion(held.queue, follower, held.gate);
    queues->destroy(held.queue);
}

static void *pass_own_default_stream(void *unused)
{
    struct held held = {0};
    hold_own_default_stream(&held);
    backend_open_gate(held.gate);
    fake->run();
    cr_assert_eq(poll_queue(held.queue), 1);
    queues->destroy(held.queue);
    return unused;
}

DEVICE_TEST(hip_release, each_stream_has_one_relay_of_its_own)
{
    struct held held = {0};
    hold_own_default_stream(&held);
    for (uint64_t value = 2; value < 10; value++)
        OK(queues->signal(held.queue, value));
    cr_assert_eq(fake->usage(0).streams, 1);
    on_another_thread(pass_own_default_stream, NULL);
    backend_open_gate(held.gate);
    OK(queues->wait(held.queue, 9, GPUMEM_FOREVER));
    queues->destroy(held.queue);
}

DEVICE_TEST(hip_release, each_call_of_a_signal_may_fail)
{
    uint64_t nth = 0;
    for (bool failed = true; failed;) {
        void *queue = new_queue();
        struct gate *gate = backend_hold(queue);
        fake->fail(NULL, ++nth, FAKE_UNKNOWN, false);
        gpumem_status status = queues->signal(queue, 1);
        fake->fail(NULL, 0, FAKE_OK, false);
        failed = fake->injected_failures() == nth;
        if (failed) {
            FAILS(status, GPUMEM_ERROR_DRIVER, "hipErrorUnknown");
            status = queues->signal(queue, 1);
        }
        OK(status);
        void *follower = new_queue();
        expect_pending(queue, follower);
        expect_completion(queue, follower, gate);
        queues->destroy(queue);
        backend_check_clean();
    }
    cr_assert_gt(nth, 8);
}

RELEASE_TEST(paging_is_offered_only_where_it_works)
{
    uint64_t unit = properties_of(GPUMEM_KIND_STORAGE).page_unit;
    if (unit) {
        void *queue = new_queue();
        gpumem_block range = new_range(GIB);
        gpumem_page pages[] = {new_page(unit), new_page(unit)};
        OK(plugin->paging->map(device, &range, 0, pages, 2));
        OK(queues->fill(queue, &range, unit - KIB, 7, 2 * KIB));
        expect_filled(queue, &range, unit - KIB, 7, 2 * KIB);
        plugin->paging->unmap(device, &range, 0, pages, 2);
        destroy_pages(pages, 2);
        plugin->paging->unreserve(device, &range);
        queues->destroy(queue);
    }
    cr_assert_eq(unit != 0, release >= HIP_RELEASE(6, 4) && release != HIP_RELEASE(7, 2),
                 "on release %d", release);
}

static void expect_no_paging(const char *reason)
{
    device = open_device(0);
    gpumem_memory_properties properties = properties_of(GPUMEM_KIND_STORAGE);
    cr_assert_eq(properties.page_unit, 0);
    cr_assert_not_null(strstr(properties.why_not_paged, reason), "%s", properties.why_not_paged);
    finish();
}

SETUP_TEST(hip_release, paging_is_refused_where_it_leaks_or_loses_writes)
{
    set_architecture(120);
    expect_no_paging("loses writes");
    set_architecture(110);
    set_release(HIP_RELEASE(7, 2));
    expect_no_paging("keeps the memory");
    set_release(HIP_RELEASE(6, 4));
    set_build(43483);
    expect_no_paging("6.4.2");
}

RELEASE_TEST(a_descriptor_is_passed_as_the_release_takes_it)
{
    if (!properties_of(GPUMEM_KIND_STORAGE).page_unit)
        return;
    struct parcel parcel = new_parcel();
    gpumem_page page;
    OK(try_import(&parcel, &page));
    destroy_pages(&page, 1);
    parcel.size *= 2;
    FAILS(try_import(&parcel, &page), GPUMEM_ERROR_INVALID_ARGUMENT, "holds only");
    close(parcel.descriptor);
}

DEVICE_TEST(hip_release, a_runtime_that_cannot_share_says_so)
{
    struct parcel parcel = new_parcel();
    gpumem_page page;
    for (int is_offered = 0; is_offered <= 1; is_offered++) {
        finish();
        fake->set_sharing(is_offered ? FAKE_EXPORTABLE : 0, 0);
        set_release(is_offered ? HIP_RELEASE(7, 14) : HIP_RELEASE(7, 0));
        device = open_device(0);
        FAILS(try_exportable_page(2 * MIB, &page), GPUMEM_ERROR_UNSUPPORTED, "cannot share pages");
        FAILS(try_import(&parcel, &page), GPUMEM_ERROR_UNSUPPORTED, "cannot share pages");
    }
    close(parcel.descriptor);
}

DEVICE_TEST(hip_release, a_runtime_that_waits_only_for_signal_memory_has_no_gates)
{
    void *queue = new_queue();
    fake->fail("hipStreamWaitValue64", 1, FAKE_INVALID_VALUE, false);
    cr_assert_eq(queues->wait_gate(queue, 1), GPUMEM_ERROR_UNSUPPORTED);
    cr_assert_eq(hip.hipPeekAtLastError(), hipSuccess);
    signal_and_wait(queue, 1);
    queues->destroy(queue);
}

RELEASE_TEST(ordinary_memory_is_known_with_xnack)
{
    enable_xnack();
    char ordinary = 0;
    gpumem_block storage = new_block(GPUMEM_KIND_STORAGE, 2 * MIB);
    gpumem_block pinned = new_block(GPUMEM_KIND_PINNED, 2 * MIB);
    cr_assert_eq(queues->reaches(device, &ordinary, 1), 0);
    cr_assert_gt(queues->reaches(device, map_block(&pinned), MIB), 0);
    cr_assert_lt(queues->reaches(device, (void *)(uintptr_t)(storage.address + KIB), 1), 0);

    gpumem_block imported = blank_block(GPUMEM_KIND_STORAGE, 1);
    imported.handle = (uintptr_t)&ordinary;
    FAILS(plugin->storage->import(device, &imported), GPUMEM_ERROR_INVALID_ARGUMENT,
          "device memory");
    imported.handle = storage.handle;
    OK(plugin->storage->import(device, &imported));
    free_block(&pinned);
    free_block(&storage);
}
