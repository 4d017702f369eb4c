/* The CUDA plugin's events and default streams. */
#include "backend_cuda.h"

#include <pthread.h>

DEVICE_TEST(cuda_stream, an_idle_signal_takes_no_event_and_its_poll_no_call)
{
    need_fake();
    void *queue = new_queue();
    OK(queues->signal(queue, 1));
    uint64_t calls = fake->calls(NULL);
    cr_assert_eq(poll_queue(queue), 1);
    OK(queues->wait(queue, 1, GPUMEM_FOREVER));
    OK(queues->wait_queue(queue, queue, 1));
    cr_assert_eq(fake->calls(NULL), calls);
    cr_assert_eq(fake->calls("cuEventCreate"), 0);
    queues->destroy(queue);
}

DEVICE_TEST(cuda_stream, events_are_reused_even_if_nobody_polls)
{
    need_fake();
    void *queue = new_queue();
    for (uint64_t value = 1; value <= 100; value++) {
        struct gate *gate = backend_hold(queue);
        OK(queues->signal(queue, value));
        backend_open_gate(gate);
        fake->run();
    }
    cr_assert_eq(fake->calls("cuEventRecord"), 100);
    cr_assert_eq(fake->calls("cuEventCreate"), 1);
    queues->destroy(queue);
}

static void *wait_for_one(void *queue)
{
    OK(queues->wait(queue, 1, GPUMEM_FOREVER));
    return NULL;
}

/* The fake objects if the waiter wakes to find its event recorded again. */
DEVICE_TEST(cuda_stream, an_event_is_not_reused_under_a_waiter)
{
    need_fake();
    fake->set_patience(0);
    for (int round = 0; round < 200; round++) {
        pthread_t waiter;
        void *queue = new_queue();
        struct gate *first = backend_hold(queue);
        OK(queues->signal(queue, 1));
        struct gate *second = backend_hold(queue);
        cr_assert_eq(pthread_create(&waiter, NULL, wait_for_one, queue), 0);
        fake_await_waiters(fake, 1);

        backend_open_gate(first);
        OK(queues->signal(queue, 2));
        pthread_join(waiter, NULL);
        backend_open_gate(second);
        OK(queues->wait(queue, 2, GPUMEM_FOREVER));
        queues->destroy(queue);
    }
}

DEVICE_TEST(cuda_stream, a_value_never_signalled_is_refused)
{
    void *queue = new_queue();
    FAILS(queues->wait(queue, 1, GPUMEM_FOREVER), GPUMEM_ERROR_INVALID_ARGUMENT, "never signalled");
    queues->destroy(queue);
}

DEVICE_TEST(cuda_stream, a_created_stream_does_not_wait_for_the_legacy_one)
{
    void *legacy = NULL;
    void *queue = new_queue();
    gpumem_block block = new_block(GPUMEM_KIND_STORAGE, 2 * MIB);
    OK(queues->wrap(device, NULL, &legacy));
    struct gate *gate = backend_hold(legacy);
    OK(queues->fill(queue, &block, 0, 1, KIB));
    signal_and_wait(queue, 1);
    backend_open_gate(gate);
    signal_and_wait(legacy, 1);
    queues->destroy(legacy);
    queues->destroy(queue);
    free_block(&block);
}

DEVICE_TEST(cuda_stream, a_retired_stream_may_be_destroyed_by_its_owner)
{
    CUstream stream = NULL;
    void *queue = NULL;
    enter_primary(0);
    DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    OK(queues->wrap(device, stream, &queue));
    struct gate *gate = backend_hold(queue);
    OK(queues->signal(queue, 1));
    queues->retire(queue);
    DRIVER(cuStreamDestroy, stream);
    leave_primary(0);

    cr_assert_eq(queues->wait(queue, 1, BRIEFLY), GPUMEM_ERROR_TIMEOUT);
    backend_open_gate(gate);
    OK(queues->wait(queue, 1, GPUMEM_FOREVER));
    queues->destroy(queue);
}

static void *identify_per_thread(void *key)
{
    OK(queues->identify(device, CU_STREAM_PER_THREAD, key));
    return NULL;
}

DEVICE_TEST(cuda_stream, default_streams_are_told_apart)
{
    uint64_t keys[4];
    uint64_t again = 0;
    OK(queues->identify(device, NULL, &keys[0]));
    OK(queues->identify(device, CU_STREAM_LEGACY, &again));
    cr_assert_eq(again, keys[0]);
    identify_per_thread(&keys[1]);
    identify_per_thread(&again);
    cr_assert_eq(again, keys[1]);

    on_another_thread(identify_per_thread, &keys[2]);
    on_another_thread(identify_per_thread, &keys[3]);
    for (size_t i = 0; i < 4; i++)
        for (size_t j = 0; j < i; j++)
            cr_assert_neq(keys[i], keys[j]);
}

static void *signal_one(void *queue)
{
    OK(queues->signal(queue, 1));
    return NULL;
}

DEVICE_TEST(cuda_stream, another_threads_signal_covers_a_per_thread_stream)
{
    void *queue = NULL;
    OK(queues->wrap(device, CU_STREAM_PER_THREAD, &queue));
    struct gate *gate = backend_hold(queue);
    on_another_thread(signal_one, queue);
    cr_assert_eq(queues->wait(queue, 1, BRIEFLY), GPUMEM_ERROR_TIMEOUT);
    backend_open_gate(gate);
    OK(queues->wait(queue, 1, GPUMEM_FOREVER));
    queues->destroy(queue);
}

static struct gate *foreign_gate;

static void *hold_queue(void *queue)
{
    foreign_gate = backend_hold(queue);
    return NULL;
}

DEVICE_TEST(cuda_stream, the_owners_signal_covers_another_threads_work)
{
    void *queue = NULL;
    OK(queues->wrap(device, CU_STREAM_PER_THREAD, &queue));
    on_another_thread(hold_queue, queue);
    signal_one(queue);
    cr_assert_eq(queues->wait(queue, 1, BRIEFLY), GPUMEM_ERROR_TIMEOUT);
    backend_open_gate(foreign_gate);
    OK(queues->wait(queue, 1, GPUMEM_FOREVER));
    queues->destroy(queue);
}
