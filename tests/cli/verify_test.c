/* replay --verify: that it passes on sound backends, and fails on each fault of a broken one. */
#include "cli/shell.h"

#include <criterion/parameterized.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define HEADER "gpumem-trace 1\n"
#define CUDA_PLUGIN BUILD_DIR "/plugins/.libs/gpumem-cuda.so"
#define FAKE_CUDA_FOLDER BUILD_DIR "/tests/fake/.libs"

enum {
    MIB = 1 << 20,
    FAULTY_FIRST_ADDRESS = 4096
};

TestSuite(verify, .init = shell_enter, .fini = shell_leave, .timeout = 300);

/* Sizes on both sides of a mark's and a page's, over three streams that use each other's buffers.
 * The oldest buffer is not always the one released, so holes open up and pages move. */
static void write_mixed_trace(const char *path)
{
    static const long sizes[] = {0,   1,           15,       17,          31,           33,
                                 513, 2 * MIB - 1, 2L * MIB, 2 * MIB + 9, 11 * MIB + 3, 40L * MIB};
    enum {
        STEPS = 600,
        LIVE = 23
    };
    FILE *file = fopen(path, "w");
    cr_assert_not_null(file);
    (void)fputs(HEADER, file);
    bool is_live[LIVE] = {false};
    for (unsigned step = 0, random = 1; step < STEPS; step++) {
        random = random * 1664525 + 1013904223;
        unsigned id = (random >> 8) % LIVE;
        unsigned stream = (random >> 16) % 3;
        if (is_live[id] && step % 5 == 0)
            (void)fprintf(file, "u %u %u\n", id, stream);
        if (is_live[id])
            (void)fprintf(file, "f %u\n", id);
        (void)fprintf(file, "a %u %ld %u\n", id, sizes[(random >> 20) % 12], stream);
        is_live[id] = true;
        if (step % 50 == 0)
            (void)fprintf(file, "s %u\n", stream);
    }
    cr_assert_eq(fclose(file), 0);
}

typedef struct sound_case {
    char backend[16];
    char heap[16];
} sound_case;

ParameterizedTestParameters(verify, passes_with_each_heap)
{
    static sound_case cases[] = {
        {"host", "paged"}, {"host", "chunked"}, {"host", "exclusive"},
        {"cuda", "paged"}, {"cuda", "chunked"}, {"cuda", "exclusive"},
    };
    return cr_make_param_array(sound_case, cases, sizeof cases / sizeof *cases);
}

ParameterizedTest(sound_case *sound, verify, passes_with_each_heap)
{
    if (strcmp(sound->backend, "cuda") == 0 && access(CUDA_PLUGIN, F_OK) != 0)
        cr_skip_test("the CUDA plugin was not built");
    write_mixed_trace("mixed");
    expect_success(shell("zcat $TRACES/bert-streams.trace.gz | head -n 2500 >real"));
    static const char *const traces[] = {"mixed", "real"};
    for (size_t i = 0; i < sizeof traces / sizeof *traces; i++) {
        outcome result = shell("LD_LIBRARY_PATH='" FAKE_CUDA_FOLDER "':$LD_LIBRARY_PATH gpumem "
                               "replay --json --verify --passes 2 --backend %s --heap %s %s",
                               sound->backend, sound->heap, traces[i]);
        expect_success(result);
        cr_expect(json_is_true(value_at(result.json, "verified")));
        cr_expect_str_eq(string_at(result.json, "backend"), sound->backend);
        cr_expect_str_eq(string_at(result.json, "heap"), sound->heap);
    }
}

static outcome verify_with_fault(const char *fault, const char *trace)
{
    write_file("t", trace);
    return shell("printf '[faulty]\\n%s\\n' >my.ini; GPUMEM_PLUGIN_PATH='" BUILD_DIR
                 "/tests/cli/.libs' gpumem replay --verify --passes 1 --backend faulty "
                 "--heap exclusive --config my.ini t",
                 fault);
}

/* The same trace must pass without the fault, or the failure would prove nothing. */
static void expect_caught(const char *fault, const char *trace, const char *message)
{
    expect_success(verify_with_fault("", trace));
    expect_failure(verify_with_fault(fault, trace), 1, message);
}

Test(verify, catches_buffers_that_overlap_between_their_marks)
{
    expect_caught("overlap = on", HEADER "a 1 9000 0\na 2 100 0\n",
                  "t:3: verification failed: this buffer overlaps the one from line 2");
}

Test(verify, catches_two_addresses_for_the_same_memory)
{
    expect_caught("alias = on", HEADER "a 1 9000 0\na 2 9000 0\nf 1\n",
                  "t:2: verification failed: this buffer of 9000 bytes was overwritten near "
                  "offset 0 before its release at line 4");
}

Test(verify, catches_reuse_before_the_home_stream_has_finished)
{
    expect_caught("early_fence = on", HEADER "a 1 4194304 0\nf 1\na 2 4194304 1\n",
                  "t:2: verification failed");
}

Test(verify, catches_reuse_before_another_stream_has_finished)
{
    expect_caught("early_fence = on", HEADER "a 1 4194304 0\nu 1 1\nf 1\na 2 4194304 0\n",
                  "before its use at line 3");
}

Test(verify, catches_one_wrong_bit_at_either_end_and_on_each_side_of_each_edge)
{
    static const int addresses[] = {
        FAULTY_FIRST_ADDRESS, 2 * MIB - 1, 2 * MIB,
        4 * MIB - 1,          4 * MIB,     FAULTY_FIRST_ADDRESS + 5000000 - 1,
    };
    for (size_t i = 0; i < sizeof addresses / sizeof *addresses; i++) {
        char fault[64];
        (void)snprintf(fault, sizeof fault, "bad_address = %d", addresses[i]);
        expect_caught(fault, HEADER "a 1 5000000 0\n", "t:2: verification failed");
    }
}

Test(verify, catches_a_fault_that_more_than_a_batch_of_sound_marks_follow)
{
    char trace[256 << 10] = HEADER "a 1 1024 0\nf 1\n";
    size_t size = sizeof HEADER + sizeof "a 1 1024 0\nf 1\n" - 2;
    for (int i = 0; i < 10000; i++)
        size += (size_t)snprintf(trace + size, sizeof trace - size, "a 1 64 0\nf 1\n");
    expect_caught("bad_address = 5119", trace, "t:2: verification failed");
}
