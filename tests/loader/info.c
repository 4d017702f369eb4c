/* What gpumem info says of each backend that is not used, with mocks in place of GPUs. */
#include "cli/shell.h"

#include <stdlib.h>
#include <string.h>

TestSuite(why, .init = shell_enter, .fini = shell_leave, .timeout = 300);

/* Each of `mocks` hides the real plugin of its name. */
static outcome info(const char *mocks, const char *settings, const char *options)
{
    write_file("my.ini", settings);
    return shell("for name in cuda hip vulkan %s; do install -D -m 644 "
                 "'" BUILD_DIR "/tests/loader/.libs/mock.so' mocks/gpumem-$name.so; done; "
                 "unset GPUMEM_BACKEND; ulimit -c 0; cat my.ini | "
                 "GPUMEM_PLUGIN_PATH=$PWD/mocks gpumem info --config /dev/stdin %s",
                 mocks, options);
}

static void expect_passed_over(outcome result, size_t index, const char *choice, const char *reason)
{
    json_t *entry = json_array_get(value_at(result.json, "passed_over"), index);
    cr_assert_not_null(entry, "%s", result.out);
    cr_expect_str_eq(string_at(entry, "choice"), choice);
    expect_contains(string_at(entry, "reason"), reason);
}

Test(why, auto_ended_at_the_host)
{
    const char *settings = "[runtime]\nlog = off\n[cuda]\nfail = count\n[hip]\ndevices = 0\n"
                           "[vulkan]\ndevices = 1\nsoftware = 1\n";
    outcome result = info("mine", settings, "--json");
    expect_success(result);
    cr_expect_str_eq(string_at(result.json, "backend"), "host");
    expect_passed_over(result, 0, "cuda", "libmock.so.1 is missing");
    expect_passed_over(result, 1, "hip", "it has no device");
    expect_passed_over(result, 2, "vulkan", "only software devices");
    cr_expect(json_is_true(value_at(result.json, "plugins.2.devices.0.software")));
    expect_passed_over(result, 3, "mine", "not tried; to use it, set backend = mine");
    expect_contains(info("", settings, "").out, "\n  hip: it has no device\n");
}

Test(why, a_gpu_would_not_open)
{
    expect_failure(info("", "[cuda]\nfail = open\n", ""), 1, "cuda: device 0 is busy");
    outcome result = info("", "[cuda]\nfail = open\n", "--json --backend 'auto, host'");
    cr_expect_str_eq(string_at(result.json, "backend"), "host");
    expect_passed_over(result, 0, "cuda", "device 0 is busy");
    expect_passed_over(result, 1, "hip", "not tried");
}

Test(why, a_mask_hid_the_gpu)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    outcome result =
        info("", "[runtime]\nlog = info\n[cuda]\ndevices = 0\n[hip]\ndevices = 0\n", "--json");
    cr_expect_str_eq(string_at(result.json, "backend"), "host");
    expect_passed_over(result, 2, "vulkan", "CUDA_VISIBLE_DEVICES");
    cr_expect_null(strstr(result.err, "vulkan: open"));
}

Test(why, a_container_limits_the_host_but_not_a_replay)
{
    write_file("run.trace", "gpumem-trace 1\na 1 1000000000 0\n");
    outcome result = shell("echo 0::/ > cgroup; echo 268435456 > memory.max; "
                           "echo 1 1 0:1 / $PWD rw - cgroup2 cgroup2 rw > mountinfo; "
                           "export MOCK_PROC=$PWD ASAN_OPTIONS=verify_asan_link_order=0 "
                           "LD_PRELOAD='" BUILD_DIR "/tests/loader/.libs/mock_proc.so'; "
                           "gpumem replay run.trace > /dev/null && gpumem info --json");
    expect_success(result);
    cr_expect_eq(integer_at(result.json, "device.total_bytes"), 224 << 20);
}

Test(why, a_list_ended_where_it_did)
{
    outcome result = info("", "[runtime]\nbackend = absent, hip:7, hip:1, cuda\n", "--json");
    cr_expect_eq(integer_at(result.json, "device.index"), 1);
    expect_passed_over(result, 0, "absent", "there is no gpumem-absent.so in /");
    expect_passed_over(result, 1, "hip:7", "there is no device 7");
    expect_passed_over(result, 2, "cuda", "not tried");
    expect_passed_over(result, 3, "vulkan", "not tried");
}

Test(why, a_plugin_that_ends_the_process_stops_no_other)
{
    const char *settings = "[a]\nfail = by crashing\n[z]\nfail = by exiting\n";
    outcome result = info("a m z", settings, "--json");
    cr_expect_eq(result.status, 0);
    cr_expect_str_eq(string_at(result.json, "backend"), "cuda");
    cr_expect_str_eq(string_at(result.json, "plugins.4.name"), "a");
    expect_contains(string_at(result.json, "plugins.4.reason"), "crashes the process (Aborted)");
    cr_expect(json_is_null(value_at(result.json, "plugins.5.reason")));
    cr_expect_str_eq(string_at(result.json, "plugins.6.name"), "z");
    expect_contains(string_at(result.json, "plugins.6.reason"), "ends the process with status 0");

    result = info("", settings, "--json --backend 'a, host'");
    expect_failure(result, 1, "opening a device crashes the process");
    cr_expect_eq(json_array_size(value_at(result.json, "plugins")), 7);
}

Test(why, a_plugin_that_hangs_stops_no_other)
{
    outcome result = info("a m", "[a]\nfail = by hanging\n", "--json --timeout 2");
    cr_expect_eq(result.status, 0);
    cr_expect_str_eq(string_at(result.json, "plugins.4.name"), "a");
    expect_contains(string_at(result.json, "plugins.4.reason"), "hangs (no answer in 2 s");
    cr_expect(json_is_null(value_at(result.json, "plugins.5.reason")));
}

Test(why, a_crash_in_closing_loses_no_finding)
{
    outcome result = info("", "[cuda]\nfail = in closing\n", "--json");
    expect_failure(result, 1, "closing the device crashes the process");
    cr_expect_str_eq(string_at(result.json, "backend"), "cuda");
}
