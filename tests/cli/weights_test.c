/* The example that loads a weights file. */
#include "cli/shell.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WEIGHTS "'" BUILD_DIR "/examples/weights'"
#define TENSOR(type, shape, offsets)                                                               \
    "{\"w\":{\"dtype\":\"" type "\",\"shape\":" shape ",\"data_offsets\":" offsets "}}"

TestSuite(weights, .init = shell_enter, .fini = shell_leave, .timeout = 300);

static void expect_loaded(outcome result, const char *summary)
{
    expect_success(result);
    expect_contains(result.out, summary);
}

static void write_model(const char *header, int data_size)
{
    FILE *file = fopen("model", "w");
    cr_assert_not_null(file);
    for (int i = 0; i < 8; i++)
        fputc((uint8_t)((uint64_t)strlen(header) >> 8 * i), file);
    fputs(header, file);
    for (int i = 0; i < data_size; i++)
        fputc(i, file);
    cr_assert_eq(fclose(file), 0);
}

Test(weights, loads_its_sample_on_host_in_both_layouts)
{
    expect_loaded(shell(WEIGHTS), "host: 3 tensors (0 padded), 35776 bytes, all equal");
    write_file("my.ini", "[storage]\nlayout = pitched\n");
    expect_loaded(shell("GPUMEM_CONFIG=$PWD/my.ini " WEIGHTS), "host: 3 tensors (1 padded)");
}

Test(weights, loads_its_sample_on_the_fake_driver)
{
    if (access(BUILD_DIR "/plugins/.libs/gpumem-cuda.so", F_OK) != 0)
        cr_skip_test("the CUDA plugin was not built");
    expect_loaded(shell("LD_LIBRARY_PATH='" BUILD_DIR "/tests/fake/.libs':$LD_LIBRARY_PATH "
                        "GPUMEM_BACKEND=cuda " WEIGHTS),
                  "cuda: 3 tensors (1 padded)");
}

Test(weights, loads_empty_tensors_and_empty_files)
{
    write_model(TENSOR("F32", "[0,3]", "[0,0]"), 0);
    expect_loaded(shell(WEIGHTS " model"), "1 tensors (0 padded), 0 bytes");
    write_model("{\"__metadata__\":{}}", 0);
    expect_loaded(shell(WEIGHTS " model"), "0 tensors");
}

Test(weights, refuses_a_file_that_is_cut_short_anywhere)
{
    write_model(TENSOR("F32", "[2,3]", "[0,24]"), 24);
    expect_loaded(shell(WEIGHTS " model"), "24 bytes, all equal");
    static const int lengths[] = {0, 7, 20, -24, -1};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++)
        expect_failure(shell("head -c %d model >cut; " WEIGHTS " cut", lengths[i]), 1, "too short");
}

Test(weights, names_what_is_malformed)
{
    static const char *const cases[][2] = {
        {"{", "not JSON"},
        {"[]", "not a JSON object"},
        {"{\"\\u001b\":{}}", "tensor '\\x1b': "},
        {TENSOR("F33", "[2]", "[0,8]"), "unknown dtype 'F33'"},
        {TENSOR("F32", "2", "[0,8]"), "shape is not a list"},
        {TENSOR("F32", "[-2]", "[0,8]"), "dimension 0 is not a count"},
        {TENSOR("F32", "[4294967296,4294967296]", "[0,0]"), "64 bits"},
        {TENSOR("F32", "[2]", "[0,12]"), "do not span the 8 bytes"},
        {TENSOR("F32", "[2]", "[-4,4]"), "do not span the 8 bytes"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_model(cases[i][0], 24);
        expect_failure(shell(WEIGHTS " model"), 1, cases[i][1]);
    }
    write_file("text", "these are not weights\n");
    expect_failure(shell(WEIGHTS " text"), 1, "not a safetensors file");
    expect_failure(shell(WEIGHTS " absent"), 1, "absent: No such file");
}
