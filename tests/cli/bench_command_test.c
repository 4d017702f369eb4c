/* gpumem bench: which figures it gives, and when it gives none. Never how large they are. */
#include "cli/shell.h"

#include <unistd.h>

TestSuite(bench, .init = shell_enter, .fini = shell_leave, .timeout = 300);

static const char *const routes[] = {
    "write_seconds",       "read_seconds",        "pinned_write_seconds",
    "pinned_read_seconds", "staged_read_seconds", "device_copy_seconds",
};

static void expect_every_figure(outcome result, const char *backend)
{
    static const char *const figures[] = {"warm_storage_pair_ns", "warm_pinned_pair_ns",
                                          "uniform_ns", "fresh_pinning_seconds"};
    static const json_int_t sizes[] = {4096, 65536, 1048576, 1572864};
    expect_success(result);
    cr_expect_str_eq(string_at(result.json, "backend"), backend);
    cr_expect_str_not_empty(string_at(result.json, "device.name"));
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
        cr_expect(json_is_real(value_at(result.json, figures[i])), "%s", figures[i]);
    cr_expect_eq(integer_at(result.json, "fresh_pinning_bytes"), 1572864);
    cr_expect_eq(json_object_size(value_at(result.json, "skipped")), 0);
    json_t *rows = value_at(result.json, "transfers");
    cr_assert_eq(json_array_size(rows), 4);
    for (size_t i = 0; i < 4; i++) {
        cr_expect_eq(integer_at(json_array_get(rows, i), "size_bytes"), sizes[i]);
        for (size_t route = 0; route < sizeof routes / sizeof *routes; route++)
            cr_expect(json_is_real(value_at(json_array_get(rows, i), routes[route])));
    }
}

Test(bench, gives_every_figure_on_host)
{
    expect_every_figure(shell("gpumem bench --json --max-size '1.5 MiB'"), "host");
}

Test(bench, gives_every_figure_on_the_fake_driver)
{
    if (access(BUILD_DIR "/plugins/.libs/gpumem-cuda.so", F_OK) != 0)
        cr_skip_test("the CUDA plugin was not built");
    expect_every_figure(shell("LD_LIBRARY_PATH='" BUILD_DIR "/tests/fake/.libs':$LD_LIBRARY_PATH "
                              "gpumem bench --json --backend cuda --max-size 1536K"),
                        "cuda");
}

Test(bench, prints_a_table_that_ends_at_a_size_of_odd_bytes)
{
    outcome result = shell("gpumem bench --max-size 5001");
    expect_success(result);
    expect_contains(result.out, "256-byte uniform");
    expect_contains(result.out, "staged read");
    expect_contains(result.out, "\n    4.88 KiB ");
}

Test(bench, skips_only_what_a_budget_leaves_no_room_for)
{
    write_file("my.ini", "[pinned]\nbudget = 4 MiB\n[storage]\nbudget = 24 MiB\n");
    outcome result = shell("gpumem bench --json --config my.ini --max-size 16M");
    expect_success(result);
    cr_expect(json_is_real(value_at(result.json, "transfers.3.write_seconds")));
    cr_expect(json_is_real(value_at(result.json, "transfers.2.pinned_write_seconds")));
    cr_expect(json_is_null(value_at(result.json, "transfers.3.pinned_write_seconds")));
    cr_expect(json_is_null(value_at(result.json, "transfers.3.device_copy_seconds")));
    cr_expect_eq(integer_at(result.json, "fresh_pinning_bytes"), 1 << 20);
    cr_expect_eq(json_object_size(value_at(result.json, "skipped")), 3);
    cr_expect_eq(integer_at(result.json, "skipped.pinned_read_seconds.size_bytes"), 16 << 20);
    expect_contains(string_at(result.json, "skipped.pinned_read_seconds.reason"), "budget");
    expect_contains(shell("gpumem bench --config my.ini --max-size 16M").out,
                    "Skipped device copy from 16.00 MiB: ");
}

Test(bench, fails_if_no_transfer_has_room)
{
    write_file("my.ini", "[storage]\nbudget = 1 KiB\n");
    outcome result = shell("gpumem bench --config my.ini --max-size 64K");
    expect_failure(result, 1, "no room for even the smallest transfer");
    expect_contains(result.err, "budget");
    cr_expect_str_empty(result.out);
}

Test(bench, refuses_a_bad_size_or_backend)
{
    expect_failure(shell("gpumem bench --max-size 4095"), 2, "at least 4 KiB, not '4095'");
    expect_failure(shell("gpumem bench --max-size 3X"), 2, "--max-size '3X': 'X' is not a unit");
    expect_failure(shell("gpumem bench --max-size 99999999999T"), 2, "below 2^64");
    expect_failure(shell("gpumem info --max-size 1M"), 2, "info does not take --max-size");
    expect_failure(shell("gpumem bench --backend absent"), 1, "absent");
}

static outcome bench_with_fault(const char *fault)
{
    return shell("printf '[faulty]\\n%s\\n' >my.ini; GPUMEM_PLUGIN_PATH='" BUILD_DIR
                 "/tests/cli/.libs' gpumem bench --backend faulty --config my.ini --max-size 4K",
                 fault);
}

Test(bench, catches_one_wrong_bit)
{
    expect_success(bench_with_fault(""));
    /* The plugin's blocks start at 4096. */
    outcome result = bench_with_fault("bad_address = 8191");
    expect_failure(result, 1, "the byte at offset 4095 arrived as");
    cr_expect_str_empty(result.out);
}
