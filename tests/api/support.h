/* What the tests of the public API share: a device to test, and calls that check themselves. */
#ifndef API_SUPPORT_H
#define API_SUPPORT_H

#include "api/backend.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)
#define COUNT(array) (sizeof(array) / sizeof(__typeof__(*(array))))

#define LEAST(a, b) ((a) < (b) ? (a) : (b))

enum {
    KIND_COUNT = GPUMEM_KIND_PINNED + 1,
    HEAP_COUNT = 3
};

extern const char *const heaps[HEAP_COUNT];

typedef struct rig {
    const char *heap; /* of the storage pool */
    gpumem_runtime *runtime;
    gpumem_device *device;
    gpumem_stream *stream;
} rig;

/* `settings` is INI text that continues the [storage] section. */
rig rig_open(const char *heap, const char *settings);

/* Never wraps a device, so its streams cannot be held on every backend. */
rig rig_open_by_name(const char *heap, const char *settings);

/* Also checks that no buffer is left and that a trim empties every pool. */
void rig_close(rig *rig);

void run_plainly(void (*body)(void));
void run_on_each_heap(void (*body)(rig *rig));

/* Criterion ignores assertions in .fini, so these wrap the body to check the driver after it. */
#define PLAIN_TEST(suite, name)                                                                    \
    static void name(void);                                                                        \
    Test(suite, name, .timeout = 120)                                                              \
    {                                                                                              \
        run_plainly(name);                                                                         \
    }                                                                                              \
    static void name(void)

#define HEAP_TEST(suite, name)                                                                     \
    static void name(rig *rig);                                                                    \
    Test(suite, name, .timeout = 120)                                                              \
    {                                                                                              \
        run_on_each_heap(name);                                                                    \
    }                                                                                              \
    static void name(rig *rig)

/* These skip the test and say why, as does opening a rig with a heap that the device lacks. */
void need_fake(void);
void need_queues(unsigned count);
bool has_heap(const char *heap);

/* Failures name the line and the heap. */
__attribute__((noreturn, format(printf, 3, 4))) void fail_at(const char *file, int line,
                                                             const char *format, ...);
void check_status(const char *file, int line, const char *call, gpumem_status got,
                  gpumem_status wanted);
void check_between(const char *file, int line, const char *what, uint64_t got, uint64_t lowest,
                   uint64_t highest);
void check_contains(const char *file, int line, const char *text, const char *part);
void check_bytes(const char *file, int line, gpumem_stream *stream, gpumem_buffer *buffer,
                 uint64_t offset, uint64_t size, uint8_t byte);
gpumem_buffer *take_at(const char *file, int line, gpumem_stream *stream, uint64_t size,
                       const gpumem_alloc_options *options);

#define HERE __FILE__, __LINE__
#define CHECK(condition) ((condition) ? (void)0 : fail_at(HERE, "%s is false", #condition))
#define MUST(call) check_status(HERE, #call, call, GPUMEM_OK)
#define FAILS(error, call) check_status(HERE, #call, call, GPUMEM_ERROR_##error)
#define BETWEEN(value, lowest, highest) check_between(HERE, #value, value, lowest, highest)
#define AT_MOST(value, highest) BETWEEN(value, 0, highest)
#define EQUAL(value, wanted) BETWEEN(value, wanted, wanted)
#define CONTAINS(text, part) check_contains(HERE, text, part)
#define HOLDS_AT(stream, buffer, offset, size, byte)                                               \
    check_bytes(HERE, stream, buffer, offset, size, byte)
#define HOLDS(stream, buffer, byte) HOLDS_AT(stream, buffer, 0, gpumem_buffer_size(buffer), byte)
#define PAINT(stream, buffer, byte)                                                                \
    MUST(gpumem_fill(stream, buffer, 0, byte, gpumem_buffer_size(buffer)))
#define TAKE(stream, size) take_at(HERE, stream, size, NULL)
#define TAKE_WITH(stream, size, ...)                                                               \
    take_at(HERE, stream, size,                                                                    \
            &(gpumem_alloc_options){.struct_size = sizeof(gpumem_alloc_options), __VA_ARGS__})

/* No call between these two may wait for the stream. */
#define HOLD(stream) gate_close(stream, 10000)
#define LET_GO(gate) (gate_open(gate) ? (void)0 : fail_at(HERE, "a call waited for a held stream"))

gpumem_stream *new_stream(const rig *rig);
gpumem_device_info info_of(const rig *rig);
gpumem_stats stats_of(const rig *rig, gpumem_kind kind);
gpumem_stats storage(const rig *rig);
void set_budget(const rig *rig, uint64_t bytes);
bool is_heap(const rig *rig, const char *heap);
void release_all(gpumem_buffer **buffers, size_t count);

/* Gives the stream's work a chance to run, and tells whether it is still held back. */
bool is_held_back(gpumem_stream *stream);

/* Leaves `size` bytes cached for the stream. Real drivers may wait for every stream when the pool
 * grows, so a test grows it before it holds one. */
void warm_up(gpumem_stream *stream, uint64_t size);

/* The next of a sequence that depends on its seed alone, below `limit`. */
uint64_t random_below(uint64_t *state, uint64_t limit);

#endif
