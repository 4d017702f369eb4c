/* gpumem replay on the host backend, with the bounds on memory for the shipped traces. */
#include "cli/shell.h"

#include <criterion/parameterized.h>

#define SMALL_TRACE "gpumem-trace 1\na 1 3000000 0 weights\na 2 0 5\na 3 72 0\nu 1 5\nf 1\ns 5\n"

TestSuite(replay, .init = shell_enter, .fini = shell_leave, .timeout = 300);

Test(replay, counts_every_call_of_one_pass)
{
    write_file("t", SMALL_TRACE);
    static const char *const scripts[] = {
        "gpumem replay --json t",
        "gzip <t >packed && gpumem replay --json packed",
        "gzip <t | gpumem replay --json -",
    };
    for (size_t i = 0; i < sizeof scripts / sizeof *scripts; i++) {
        outcome result = shell("%s", scripts[i]);
        expect_success(result);
        cr_expect_eq(integer_at(result.json, "calls"), 8);
        cr_expect_eq(integer_at(result.json, "peak_live_bytes"), 3000072);
        cr_expect_geq(integer_at(result.json, "peak_reserved_bytes"), 3000072);
        cr_expect_geq(integer_at(result.json, "steady_reserved_bytes"),
                      integer_at(result.json, "peak_reserved_bytes"));
        cr_expect(json_is_real(value_at(result.json, "cold_seconds")));
        cr_expect(json_is_real(value_at(result.json, "warm_ns_per_call")));
        cr_expect(json_is_false(value_at(result.json, "verified")));
    }
    outcome result = shell("gpumem replay t");
    expect_contains(result.out, "t: 8 calls on 2 streams");
    expect_contains(result.out, "2.86 MiB");
}

Test(replay, counts_misses_and_driver_calls_for_each_pass_apart)
{
    write_file("t", "gpumem-trace 1\na 1 4096 0\n");
    outcome result = shell("gpumem replay --json --passes 3 t");
    expect_success(result);
    cr_expect_eq(json_array_size(value_at(result.json, "miss_count")), 3);
    cr_expect_eq(integer_at(result.json, "miss_count.0"), 1);
    cr_expect_eq(integer_at(result.json, "miss_count.2"), 0);
    cr_expect_gt(integer_at(result.json, "driver_call_count.0"), 0);
    cr_expect_eq(integer_at(result.json, "driver_call_count.2"), 0);
}

Test(replay, has_no_warm_time_without_a_warm_call)
{
    write_file("t", SMALL_TRACE);
    outcome result = shell("gpumem replay --json --passes 1 t");
    cr_expect(json_is_null(value_at(result.json, "warm_ns_per_call")));
    write_file("t", "gpumem-trace 1\n");
    result = shell("gpumem replay --json --verify t");
    expect_success(result);
    cr_expect(json_is_null(value_at(result.json, "warm_ns_per_call")));
    cr_expect_eq(integer_at(result.json, "peak_reserved_bytes"), 0);
}

Test(replay, heap_overrides_the_configuration)
{
    write_file("t", SMALL_TRACE);
    write_file("my.ini", "[storage]\nheap = chunked\n");
    const char *replay = "gpumem replay --json --config my.ini t";
    cr_expect_str_eq(string_at(shell("%s", replay).json, "heap"), "chunked");
    cr_expect_str_eq(string_at(shell("%s --heap exclusive", replay).json, "heap"), "exclusive");
}

Test(replay, names_the_file_and_line_that_failed)
{
    expect_failure(shell("gpumem replay absent"), 1, "absent: cannot open it: No such file");
    expect_failure(shell("gpumem replay ."), 1, ".: cannot read it: Is a directory");
    expect_failure(shell("printf 'gpumem-trace 1\\nf 1\\n' | gpumem replay -"), 1,
                   "standard input:2: release of unknown ID 1");
    expect_failure(shell("head -c 9999 $TRACES/gpt2-train.trace.gz | gpumem replay -"), 1,
                   "truncated");

    write_file("my.ini", "[storage]\nbudget = 64M\n");
    write_file("t", "gpumem-trace 1\na 1 4096 0 kept\n\na 2 67108864 0\n");
    outcome result = shell("gpumem replay --json --config my.ini t");
    expect_failure(result, 1, "gpumem: t:4: ");
    expect_contains(result.err, "budget");
    cr_expect_str_empty(result.out);
    expect_failure(shell("gpumem replay --verify --config my.ini t"), 1, "gpumem: t:4: ");
    expect_failure(shell("gpumem replay --backend absent t"), 1, "absent");
}

Test(replay, runs_a_killed_recording_with_a_warning)
{
    write_file("t", "gpumem-trace 1\na 1 4096 0\na 2 40");
    outcome result = shell("gpumem replay --json t");
    expect_failure(result, 0, "warning: t:3: the recording was cut off");
    cr_expect_eq(integer_at(result.json, "calls"), 2);
}

Test(replay, refuses_endless_input_within_a_gibibyte)
{
    if (shell("ulimit -v 1048576 && gpumem --version").status != 0)
        cr_skip_test("this build, probably for a sanitizer, cannot start in 1 GiB of addresses");
    static const char *const cases[][2] = {
        {"yes | tr -d '\\n'", "limit of 4096 bytes"},
        {"yes 's 0'", "limit of 10000000 events"},
        {"seq 1 100000000 | sed 's/.*/a & 1 0 &/'", "limit of 10000000 events"},
        {"seq -f 's %.0f' 1 1e8", "limit of 1024 streams"},
        {"seq 1 100000000 | sed \"s/.*/a & 1 0 &$(printf %0999d 0)/\"", "limit of 64 MiB"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        expect_failure(
            shell("ulimit -v 1048576; (echo gpumem-trace 1; %s) | gpumem replay -", cases[i][0]), 1,
            cases[i][1]);
    expect_failure(shell("ulimit -v 1048576; yes \"#$(printf %%0999d 0)\" | head -c 16M | gzip >z;"
                         "while cat z; do :; done | gpumem replay -"),
                   1, "limit of 512 MiB unpacked");
}

typedef struct shipped_trace {
    char name[32];
    json_int_t calls;
    json_int_t live_bytes;
    double first_bound;
    double steady_bound;
} shipped_trace;

ParameterizedTestParameters(replay, reserves_little_more_than_is_live)
{
    static shipped_trace traces[] = {
        {"bert-streams", 116732, 2349622528, 1.10, 1.10},
        {"gpt2-train", 86482, 13018732920, 1.025, 1.05},
        {"llama-generate", 193816, 2098340100, 1.025, 1.05},
        {"llama-lora", 124294, 8681123696, 1.025, 1.05},
        {"maskrcnn-infer", 106720, 5956600859, 1.025, 1.05},
        {"resnet-train", 38890, 4685113759, 1.025, 1.05},
    };
    return cr_make_param_array(shipped_trace, traces, sizeof traces / sizeof *traces);
}

ParameterizedTest(shipped_trace *trace, replay, reserves_little_more_than_is_live)
{
    outcome result = shell("gpumem replay --json $TRACES/%s.trace.gz", trace->name);
    expect_success(result);
    cr_expect_eq(integer_at(result.json, "passes"), 6);
    cr_expect_eq(integer_at(result.json, "calls"), trace->calls);
    cr_expect_eq(integer_at(result.json, "peak_live_bytes"), trace->live_bytes);
    double live = (double)trace->live_bytes;
    double first = (double)integer_at(result.json, "peak_reserved_bytes") / live;
    double steady = (double)integer_at(result.json, "steady_reserved_bytes") / live;
    cr_expect_geq(first, 1, "%s reserves less than is live: %.4f", trace->name, first);
    cr_expect_leq(first, trace->first_bound, "%s, first pass: %.4f", trace->name, first);
    cr_expect_leq(steady, trace->steady_bound, "%s, six passes: %.4f", trace->name, steady);
}
