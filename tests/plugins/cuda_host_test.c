/* The CUDA plugin and host memory: the sources of writes, and page-locked memory across a fork. */
#include "backend_cuda.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

DEVICE_TEST(cuda_host, a_source_of_any_size_may_change_once_it_is_written)
{
    void *queue = new_queue();
    gpumem_block block = new_block(GPUMEM_KIND_STORAGE, 4 * MIB);
    uint8_t *source = new_pattern(block.size, 0);
    for (uint64_t size = 1; size <= block.size; size *= 4) {
        OK(queues->write(queue, &block, 0, memset(source, 1, size), size));
        memset(source, 2, size);
        expect_filled(queue, &block, 0, 1, size);
    }
    free(source);
    queues->destroy(queue);
    free_block(&block);
}

/* More queues than may keep a batch open, and writes that fill several batches on each. */
DEVICE_TEST(cuda_host, writes_behind_held_work_neither_wait_nor_share_their_bytes)
{
    enum {
        QUEUES = 40,
        WRITES = 12,
        SIZE = 50000
    };
    need_fake();
    static uint8_t source[SIZE];
    void *held[QUEUES];
    struct gate *gates[QUEUES];
    gpumem_block block = new_block(GPUMEM_KIND_STORAGE, 24 * MIB);
    for (size_t i = 0; i < QUEUES; i++)
        gates[i] = backend_hold(held[i] = new_queue());
    for (size_t i = 0; i < (size_t)QUEUES * WRITES; i++)
        OK(queues->write(held[i % QUEUES], &block, i * SIZE, memset(source, (uint8_t)i, SIZE),
                         SIZE));
    for (size_t i = 0; i < QUEUES; i++)
        backend_open_gate(gates[i]);
    for (size_t i = 0; i < (size_t)QUEUES * WRITES; i++)
        expect_filled(held[i % QUEUES], &block, i * SIZE, (uint8_t)i, SIZE);
    for (size_t i = 0; i < QUEUES; i++)
        queues->destroy(held[i]);
    free_block(&block);
}

DEVICE_TEST(cuda_host, small_writes_share_an_event_and_their_copies_do_not_pile_up)
{
    need_fake();
    static const uint8_t source[4 * KIB];
    void *queue = new_queue();
    gpumem_block block = new_block(GPUMEM_KIND_STORAGE, 2 * MIB);
    struct gate *gate = backend_hold(queue);
    for (int i = 0; i < 1000; i++)
        OK(queues->write(queue, &block, 0, source, sizeof source));
    cr_assert_gt(fake->usage(0).events, 10);
    backend_open_gate(gate);
    for (int i = 0; i < 1000; i++) {
        OK(queues->write(queue, &block, 0, source, sizeof source));
        fake->run();
    }
    cr_assert_leq(fake->usage(0).events, 5);
    cr_assert_lt(fake->calls("cuEventRecord"), 50);
    queues->destroy(queue);
    free_block(&block);
}

DEVICE_TEST(cuda_host, a_write_holds_when_its_event_fails)
{
    need_fake();
    void *queue = new_queue();
    gpumem_block block = new_block(GPUMEM_KIND_STORAGE, 2 * MIB);
    static uint8_t source[64 * KIB];
    fake->set_patience(0);
    fake->fail("cuEventRecord", 1, FAKE_UNKNOWN, false);
    uint64_t size = sizeof source;
    for (uint8_t i = 0; i < 16; i++)
        OK(queues->write(queue, &block, i * size, memset(source, i, size), size));
    cr_assert_eq(take_warnings(), 1);
    for (uint8_t i = 0; i < 16; i++)
        expect_filled(queue, &block, i * size, i, size);
    queues->destroy(queue);
    free_block(&block);
}

/* The child sees a byte that the parent writes after the fork only if both still have the very
 * pages that were locked, which are the ones that the device uses. */
DEVICE_TEST(cuda_host, a_forked_child_reads_the_pages_that_the_device_uses)
{
    void *queue = new_queue();
    gpumem_block pinned = new_block(GPUMEM_KIND_PINNED, 4 * MIB);
    gpumem_block block = new_block(GPUMEM_KIND_STORAGE, pinned.size);
    volatile uint8_t *bytes = memset(map_block(&pinned), 1, pinned.size);
    int written[2];
    cr_assert_eq(pipe(written), 0);
    pid_t child = fork();
    cr_assert_geq(child, 0);
    if (child == 0) {
        close(written[1]);
        _exit(read(written[0], &(char){0}, 1) != 0 || bytes[0] != 1 || bytes[3 * MIB] != 2);
    }
    bytes[3 * MIB] = 2;
    close(written[1]);
    close(written[0]);
    int status = -1;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert_eq(status, 0, "the child's status is %#x", (unsigned)status);

    OK(queues->copy(queue, &block, 0, &pinned, 0, pinned.size));
    expect_filled(queue, &block, 3 * MIB, 2, 1);
    OK(queues->fill(queue, &pinned, 3 * MIB, 3, 1));
    signal_and_wait(queue, 1);
    cr_assert_eq(bytes[3 * MIB], 3);
    queues->destroy(queue);
    free_block(&block);
    free_block(&pinned);
}
