/* Transfers and tensors on a plugin that has only storage, no addresses and small blocks. */
#include "loader/fixture.h"

#include <gpumem/gpumem.h>

#include <stdio.h>

enum {
    HEIGHT = 600,
    WIDTH = 1001,
    SIZE = HEIGHT * WIDTH,
    TENSORS = 7
};

static gpumem_device *device;
static gpumem_stream *stream;
static unsigned char data[SIZE + TENSORS];
static unsigned char back[SIZE];

static void open_mock(void)
{
    scratch_enter();
    install_mock("mock");
    CHECK_OK(start_runtime("[mock]\nmax_block = 2 MiB\n"));
    CHECK_OK(gpumem_device_open(runtime, "mock", &device));
    CHECK_OK(gpumem_stream_create(device, &stream));
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (unsigned char)(i % 251);
}

static void close_mock(void)
{
    gpumem_stream_release(stream);
    gpumem_device_release(device);
    fixture_leave();
}

TestSuite(storage_only, .init = open_mock, .fini = close_mock);

Test(storage_only, takes_every_transfer)
{
    gpumem_buffer *buffers[4];
    void *host = NULL;
    FILE *file = tmpfile();
    cr_assert(file && fwrite(data, 1, SIZE, file) == SIZE && fflush(file) == 0);
    CHECK_OK(gpumem_upload(stream, data + 1, SIZE, &buffers[0]));
    CHECK_OK(gpumem_clone(stream, buffers[0], &buffers[1]));
    CHECK_OK(gpumem_write_file(stream, buffers[0], 3, fileno(file), 5, SIZE - 5));
    fclose(file);
    CHECK_OK(gpumem_read_staged(stream, buffers[0], 3, SIZE - 5, &buffers[2]));
    CHECK_OK(gpumem_buffer_map(buffers[2], 0, &host));
    cr_assert(memcmp(host, data + 5, SIZE - 5) == 0);

    CHECK_OK(gpumem_uniform(stream, "abc", 3, &buffers[3]));
    CHECK_OK(gpumem_copy(stream, buffers[1], 0, buffers[3], 0, 3));
    CHECK_OK(gpumem_fill(stream, buffers[1], 1, 'x', 1));
    CHECK_OK(gpumem_buffer_fail(buffers[0], 0, SIZE, "another buffer"));
    CHECK_OK(gpumem_read(stream, back, buffers[1], 0, SIZE));
    cr_assert(memcmp(back, "axc", 3) == 0 && memcmp(back + 3, data + 4, SIZE - 3) == 0);
    cr_assert_eq(gpumem_read(stream, back, buffers[0], 0, 1), GPUMEM_ERROR_FAILED_WRITE);
    for (size_t i = 0; i < 4; i++)
        gpumem_buffer_release(buffers[i]);
}

static uint64_t live_count(void)
{
    gpumem_stats stats = {.struct_size = sizeof stats};
    CHECK_OK(gpumem_device_stats(device, GPUMEM_KIND_STORAGE, &stats));
    return stats.live_count;
}

Test(storage_only, splits_a_batch_that_no_block_holds)
{
    gpumem_shape shapes[TENSORS];
    gpumem_layout layouts[TENSORS];
    gpumem_buffer *buffers[TENSORS];
    for (size_t i = 0; i < TENSORS; i++)
        shapes[i] = (gpumem_shape){2, 1, GPUMEM_STRATEGY_OPTIMIZED, {HEIGHT, WIDTH}};
    CHECK_OK(gpumem_tensors_alloc(stream, GPUMEM_POLICY_PITCHED, shapes, TENSORS, NULL, layouts,
                                  buffers));
    cr_assert_eq(live_count(), 3);
    for (size_t i = 0; i < TENSORS; i++)
        CHECK_OK(gpumem_tensor_write(stream, buffers[i], &layouts[i], data + i));
    for (size_t i = 0; i < TENSORS; i++) {
        CHECK_OK(gpumem_tensor_read(stream, back, buffers[i], &layouts[i]));
        cr_assert(layouts[i].pitch > WIDTH && memcmp(back, data + i, SIZE) == 0);
        gpumem_buffer_release(buffers[i]);
    }

    shapes[TENSORS - 1].dims[0] *= 4;
    cr_assert_eq(
        gpumem_tensors_alloc(stream, GPUMEM_POLICY_PITCHED, shapes, TENSORS, NULL, NULL, buffers),
        GPUMEM_ERROR_TOO_BIG);
    cr_assert(!buffers[0] && !live_count());
}
