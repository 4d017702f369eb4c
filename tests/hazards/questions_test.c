/* Each allocation asks CUDA whether its stream captures, and which stream it is. An unusual answer
 * must not let it take cached memory. */
#include "hazards/bare.h"

static rig open_on_fake_cuda(void)
{
    need_fake();
    need_cuda_or_hip();
    if (strcmp(backend_name(), "cuda") != 0)
        cr_skip_test("needs CUDA, whose driver the warm path asks directly");
    return rig_open("auto", "");
}

PLAIN_TEST(questions, a_stream_that_cannot_be_told_from_its_predecessor_is_refused)
{
    rig rig = open_on_fake_cuda();
    void *native = gpumem_stream_native(rig.stream);
    uint64_t cached = cycle(&rig, native, SIZE);
    void *pointer = NULL;
    fake->fail("cuStreamGetId", 1, FAKE_UNKNOWN, true);
    FAILS(DRIVER, gpumem_malloc_on(rig.device, native, SIZE, 0, &pointer));
    CONTAINS(gpumem_last_error(), "cuStreamGetId");
    fake->fail(NULL, 0, FAKE_OK, false);
    EQUAL(cycle(&rig, native, SIZE), cached);
    rig_close(&rig);
}

PLAIN_TEST(questions, a_failed_question_does_not_hide_a_capture)
{
    rig rig = open_on_fake_cuda();
    void *native = gpumem_stream_native(rig.stream);
    uint64_t cached = cycle(&rig, native, SIZE);
    native_context_enter(0);
    DRIVER(begin, native, MODE_RELAXED);
    fake->fail("cuStreamIsCapturing", 1, FAKE_UNKNOWN, false);
    CHECK(are_apart(cycle(&rig, native, SIZE), cached));
    EQUAL(fake->injected_failures(), 1);
    DRIVER(destroy_executable, finish_capture(native));
    native_context_leave(0);
    await_no_memory(&rig);
    rig_close(&rig);
}

/* The query is a violation on purpose, so nothing checks the driver afterwards. */
Test(questions, a_capture_that_has_failed_gets_no_memory, .timeout = 120)
{
    backend_prepare();
    rig rig = open_on_fake_cuda();
    void *native = gpumem_stream_native(rig.stream);
    uint64_t cached = cycle(&rig, native, SIZE);
    void *pointer = NULL;
    native_context_enter(0);
    DRIVER(begin, native, MODE_RELAXED);
    CHECK(driver.query_stream(native));
    FAILS(BAD_STATE, gpumem_malloc_on(rig.device, native, SIZE, 0, &pointer));
    FAILS(BAD_STATE, gpumem_malloc(rig.stream, SIZE, &pointer));
    CHECK(driver.end(native, &(void *){NULL}));
    native_context_leave(0);
    EQUAL(cycle(&rig, native, SIZE), cached);
    rig_release(&rig);
}
