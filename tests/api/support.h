/* What the tests of the public API share: a device to test, and calls that check themselves. */
#ifndef API_SUPPORT_H
#define API_SUPPORT_H

#include "../../tools/check/api/rig.h"
#include "api/backend.h"

#include <criterion/criterion.h>

/* Never wraps a device, so its streams cannot be held on every backend. */
rig rig_open_by_name(const char *heap, const char *settings);

void run_plainly(void (*body)(void));
void run_on_each_heap(void (*body)(rig *rig), const char *settings);

/* Criterion ignores assertions in .fini, so these wrap the body to check the driver after it. */
#define PLAIN_TEST(suite, name)                                                                    \
    static void name(void);                                                                        \
    Test(suite, name, .timeout = 120)                                                              \
    {                                                                                              \
        run_plainly(name);                                                                         \
    }                                                                                              \
    static void name(void)

#define HEAP_TEST(suite, name) HEAP_TEST_WITH(suite, name, "")

/* For a test that has a stream take memory which is pending on a held one. */
#define BORROWING_TEST(suite, name) HEAP_TEST_WITH(suite, name, "borrow = on\n")

#define HEAP_TEST_WITH(suite, name, settings)                                                      \
    static void name(rig *rig);                                                                    \
    Test(suite, name, .timeout = 120)                                                              \
    {                                                                                              \
        run_on_each_heap(name, settings);                                                          \
    }                                                                                              \
    static void name(rig *rig)

/* What a failure says after the heap, for a test that goes through more settings than those. */
extern char circumstances[80];

/* These skip the test and say why, as does opening a rig with a heap that the device lacks. */
void need_fake(void);
void need_queues(unsigned count);
bool has_heap(const char *heap);

/* No call between these two may wait for the stream. */
#define HOLD(stream) gate_close(stream, 10000)
#define LET_GO(gate) (gate_open(gate) ? (void)0 : fail_at(HERE, "a call waited for a held stream"))

/* Gives the stream's work a chance to run, and tells whether it is still held back. */
bool is_held_back(gpumem_stream *stream);

/* Leaves `size` bytes cached for the stream. Real drivers may wait for every stream when the pool
 * grows, so a test grows it before it holds one. */
void warm_up(gpumem_stream *stream, uint64_t size);

#endif
