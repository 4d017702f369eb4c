/* Which device a selector opens. */
#include "loader/fixture.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define ONLY_VULKAN "[cuda]\ndevices = 0\n[hip]\nfail = count\n[vulkan]\n"

static void enter_unmasked(void)
{
    scratch_enter();
    unsetenv("CUDA_VISIBLE_DEVICES");
    unsetenv("HIP_VISIBLE_DEVICES");
    unsetenv("ROCR_VISIBLE_DEVICES");
    unsetenv("GPU_DEVICE_ORDINAL");
}

TestSuite(selection, .init = enter_unmasked, .fini = fixture_leave, .timeout = 60);

static void start_with_all(const char *text)
{
    static const char *const names[] = {"cuda", "hip", "vulkan", "host", "able"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        install_mock(names[i]);
    CHECK_OK(start_runtime(text));
}

static void check_opens(const char *selector, const char *expected)
{
    gpumem_device *device;
    CHECK_OK(gpumem_device_open(runtime, selector, &device));
    gpumem_device_info info = {.struct_size = sizeof info};
    CHECK_OK(gpumem_device_get_info(device, &info));
    gpumem_device_release(device);
    const char *opened = scratch_format("%s:%u", info.backend, info.index);
    cr_assert_str_eq(opened, expected);
}

static gpumem_status refusal(const char *selector)
{
    gpumem_device *device = (gpumem_device *)&device;
    gpumem_status status = gpumem_device_open(runtime, selector, &device);
    cr_assert_null(device);
    return status;
}

Test(selection, auto_loads_no_more_than_it_needs)
{
    start_with_all("");
    check_opens(NULL, "cuda:0");
    cr_assert_eq(times_logged("counting"), 1);
}

Test(selection, auto_takes_real_hardware_and_else_host)
{
    start_with_all("[cuda]\nfail = count\n[hip]\ndevices = 0\n[vulkan]\nsoftware = 1\n");
    check_opens(NULL, "vulkan:1");
    cr_assert_str_empty(gpumem_last_error());
    CHECK_OK(start_runtime("[cuda]\nfail = count\n[hip]\ndevices = 0\n[vulkan]\nsoftware = "
                           "2\n[host]\nsoftware = 2\n"));
    check_opens("auto", "host:0");
    cr_assert_eq(times_logged("2 cuda"), 0);
    check_opens("vulkan", "vulkan:0");
}

Test(selection, auto_fails_at_a_gpu_that_will_not_open)
{
    start_with_all("[cuda]\nfail = open\n");
    CHECK_FAILURE(refusal(NULL), GPUMEM_ERROR_DRIVER, "cuda: device 0 is busy");
    CHECK_CONTAINS(gpumem_last_error(), "backend = host");
    check_opens("auto, host", "host:0");
    CHECK_CONTAINS(scratch_log(), "2 cuda cannot run: device 0 is busy");

    CHECK_OK(start_runtime("[cuda]\nfail = count\n[hip]\nfail = start\n"));
    CHECK_FAILURE(refusal(NULL), GPUMEM_ERROR_DRIVER, "hip: the driver does not match the kernel");
    CHECK_OK(start_runtime(ONLY_VULKAN "fail = open\n"));
    CHECK_FAILURE(refusal(NULL), GPUMEM_ERROR_DRIVER, "vulkan: device 0 is busy");
}

Test(selection, auto_warns_of_a_fault_that_need_not_be_a_gpus)
{
    start_with_all("");
    scratch_write_text("plugins/gpumem-cuda.so", "junk");
    CHECK_OK(start_runtime("[hip]\ndevices = 0\n[vulkan]\nfail = start\n"));
    check_opens(NULL, "host:0");
    CHECK_CONTAINS(scratch_log(), "2 cuda cannot run: ");
    CHECK_CONTAINS(scratch_log(), "2 vulkan cannot run: the driver does not match the kernel");
}

Test(selection, auto_opens_no_masked_gpu_through_vulkan)
{
    static const char *const variables[] = {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                                            "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"};
    static const char *const hiding[] = {"", "-1", " -1,0", "none", "NoDevFiles", "2"};
    start_with_all(ONLY_VULKAN);
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        for (size_t value = 0; value < sizeof hiding / sizeof *hiding; value++) {
            setenv(variables[i], hiding[value], 1);
            check_opens(NULL, "host:0");
        }
        setenv(variables[i], "1", 1);
        CHECK_FAILURE(refusal(NULL), GPUMEM_ERROR_NOT_FOUND, variables[i]);
        CHECK_CONTAINS(gpumem_last_error(), "vulkan:N");
        setenv(variables[i], "GPU-8932f937", 1);
        CHECK_FAILURE(refusal(NULL), GPUMEM_ERROR_NOT_FOUND, variables[i]);
        unsetenv(variables[i]);
    }
    cr_assert_eq(times_logged("vulkan: open"), 0);

    setenv("CUDA_VISIBLE_DEVICES", "0,1", 1);
    check_opens(NULL, "vulkan:0");
    setenv("CUDA_VISIBLE_DEVICES", "0", 1);
    CHECK_OK(start_runtime(ONLY_VULKAN "software = 1\n"));
    check_opens(NULL, "vulkan:1");
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    check_opens("vulkan", "vulkan:1");
}

Test(selection, a_driver_whose_gpus_are_masked_may_be_broken)
{
    start_with_all("[cuda]\nfail = start\n[hip]\nfail = start\n");
    setenv("CUDA_VISIBLE_DEVICES", "-1", 1);
    check_opens(NULL, "host:0");
    unsetenv("CUDA_VISIBLE_DEVICES");
    setenv("HIP_VISIBLE_DEVICES", "-1", 1);
    CHECK_FAILURE(refusal(NULL), GPUMEM_ERROR_DRIVER, "cuda: the driver does not match");
}

Test(selection, auto_never_takes_a_third_party_and_lists_what_it_tried)
{
    install_mock("able");
    install_mock("cuda");
    scratch_write_text("plugins/gpumem-hip.so", "junk");
    CHECK_OK(start_runtime("[cuda]\nfail = count\n"));
    CHECK_FAILURE(refusal(NULL), GPUMEM_ERROR_NOT_FOUND, "cuda: libmock.so.1 is missing; hip: ");
    CHECK_CONTAINS(gpumem_last_error(), "not a shared object; host: there is no gpumem-host.so in");
    cr_assert_eq(times_logged("able: counting"), 0);
    check_opens("auto, able", "able:0");
}

Test(selection, a_named_backend_never_falls_back)
{
    start_with_all("backend = cuda\n[cuda]\nfail = count\n");
    CHECK_FAILURE(refusal(NULL), GPUMEM_ERROR_NOT_FOUND,
                  "cannot open 'cuda' (from config_text:4). Tried cuda: libmock.so.1 is missing");
    CHECK_FAILURE(refusal("hip:2"), GPUMEM_ERROR_NOT_FOUND, "there is no device 2; it has 2");
    CHECK_FAILURE(refusal("cdua"), GPUMEM_ERROR_NOT_FOUND, "found cuda, hip, vulkan, host, able");
    CHECK_FAILURE(refusal("hip:x"), GPUMEM_ERROR_INVALID_ARGUMENT, "'hip:x' is not a selector");
    CHECK_FAILURE(refusal(""), GPUMEM_ERROR_INVALID_ARGUMENT, "is not a selector");
    check_opens("absent, cuda, HIP:7, Able:1, host", "able:1");
}

Test(selection, a_bad_setting_is_not_hidden_by_the_next_choice)
{
    start_with_all("[cuda]\nmemory = lots\n");
    CHECK_FAILURE(refusal(NULL), GPUMEM_ERROR_CONFIG, "config_text:5: [cuda] memory");
}

Test(selection, a_device_that_cannot_be_set_up_is_closed_again)
{
    start_with_all("[storage]\nheap = paged\n");
    cr_assert_neq(refusal(NULL), GPUMEM_OK);
    CHECK_CONTAINS(gpumem_last_error(), "paged");
    cr_assert_eq(times_logged(": open "), 1);
    cr_assert_eq(times_logged(": close"), 1);
}

Test(selection, an_open_device_is_shared_and_keeps_its_runtime)
{
    start_with_all("");
    gpumem_device *first, *again, *other;
    CHECK_OK(gpumem_device_open(runtime, NULL, &first));
    CHECK_OK(gpumem_device_open(runtime, "cuda:0", &again));
    CHECK_OK(gpumem_device_open(runtime, "cuda:1", &other));
    cr_assert_eq(first, again);
    cr_assert_neq(first, other);
    gpumem_device_release(other);
    check_opens("cuda:1", "cuda:1");
    cr_assert_eq(times_logged("cuda: open 1"), 2);

    CHECK_OK(start_runtime(""));
    CHECK_OK(gpumem_device_open(runtime, NULL, &other));
    cr_assert_neq(first, other);
    gpumem_device_release(first);
    cr_assert_eq(times_logged("cuda: close"), 2);
    gpumem_device_release(again);
    cr_assert_eq(times_logged("cuda: close"), 3);
    gpumem_device_release(other);
}

Test(selection, a_wrapped_device_is_never_given_to_others)
{
    start_with_all("");
    gpumem_device *wrapped, *opened;
    CHECK_OK(gpumem_device_wrap(runtime, "able", &(uint32_t){1}, &wrapped));
    gpumem_device_info info = {.struct_size = sizeof info};
    CHECK_OK(gpumem_device_get_info(wrapped, &info));
    cr_assert_str_eq(info.name, "Mock 1");
    cr_assert_eq(info.index, 1);
    CHECK_OK(gpumem_device_open(runtime, "able:1", &opened));
    cr_assert_neq(opened, wrapped);
    gpumem_device_release(wrapped);
    gpumem_device_release(opened);
    cr_assert_eq(times_logged("able: close"), 2);
    CHECK_FAILURE(gpumem_device_wrap(runtime, "absent", &info, &wrapped), GPUMEM_ERROR_NOT_FOUND,
                  "no gpumem-absent.so");
}

static void *open_process_wide(void *unused)
{
    (void)unused;
    gpumem_device *device = NULL;
    for (int i = 0; i < 100; i++) {
        gpumem_device_release(device);
        if (gpumem_device_open(NULL, NULL, &device) != GPUMEM_OK)
            break;
    }
    return device;
}

Test(selection, threads_share_the_process_wide_device)
{
    install_mock("able");
    setenv("GPUMEM_PLUGIN_PATH", "~/plugins", 1);
    setenv("GPUMEM_BACKEND", "?", 1);
    CHECK_FAILURE(refusal(NULL), GPUMEM_ERROR_CONFIG, "$GPUMEM_BACKEND");
    setenv("GPUMEM_BACKEND", "able", 1);
    pthread_t threads[8];
    void *devices[8];
    for (size_t i = 0; i < 8; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, open_process_wide, NULL), 0);
    for (size_t i = 0; i < 8; i++)
        pthread_join(threads[i], &devices[i]);
    cr_assert_not_null(devices[0]);
    for (size_t i = 0; i < 8; i++) {
        cr_assert_eq(devices[i], devices[0]);
        gpumem_device_release(devices[i]);
    }
}

Test(selection, a_forked_child_opens_a_device_of_its_own)
{
    start_with_all("");
    gpumem_device *parents, *childs;
    CHECK_OK(gpumem_device_open(runtime, NULL, &parents));
    pid_t child = fork();
    if (child == 0)
        _exit(gpumem_device_open(runtime, NULL, &childs) != GPUMEM_OK || childs == parents);
    int status;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert_eq(status, 0);
    gpumem_device_release(parents);
}

static void *list_backend(void *unused)
{
    (void)unused;
    gpumem_backend_info info = {.struct_size = sizeof info};
    return gpumem_runtime_backend_info(runtime, 0, &info) == GPUMEM_OK ? runtime : NULL;
}

/* Like a hook that needs an interpreter's lock while its holder calls gpumem. */
static void wait_for_another_caller(void *answered, int level, const char *message)
{
    (void)level;
    pthread_t thread;
    if (strstr(message, "counting") && pthread_create(&thread, NULL, list_backend, NULL) == 0)
        pthread_join(thread, answered);
}

Test(selection, the_log_hook_runs_outside_the_lock)
{
    install_mock("host");
    void *answered = NULL;
    gpumem_runtime_options options = {
        .config_text = "[runtime]\nplugin_path = ~/plugins\nlog = info\n",
        .log = wait_for_another_caller,
        .log_context = &answered,
    };
    CHECK_OK(gpumem_runtime_create(&options, &runtime));
    check_opens("host", "host:0");
    cr_assert_not_null(answered);
}
