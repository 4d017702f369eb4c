/* A runtime over plugins that the test has put in place. */
#include "loader/fixture.h"

#include <sys/stat.h>

gpumem_runtime *runtime;

void fixture_leave(void)
{
    gpumem_runtime_release(runtime);
    scratch_leave();
}

const char *install_mock(const char *name)
{
    return scratch_copy(scratch_format("plugins/gpumem-%s.so", name), BUILT("mock"));
}

gpumem_status start_runtime(const char *text)
{
    gpumem_runtime_release(runtime);
    mkdir(scratch_path("plugins"), 0755);
    gpumem_runtime_options options = {
        .struct_size = sizeof options,
        .config_path = "/dev/null",
        .config_text = scratch_format("[runtime]\nplugin_path = ~/plugins\nlog = info\n%s", text),
        .log = scratch_log_hook,
    };
    return gpumem_runtime_create(&options, &runtime);
}

gpumem_backend_info backend_named(const char *name)
{
    gpumem_backend_info info = {.struct_size = sizeof info};
    uint32_t index = 0;
    do
        CHECK_OK(gpumem_runtime_backend_info(runtime, index++, &info));
    while (strcmp(info.name, name) != 0);
    return info;
}

size_t times_logged(const char *part)
{
    size_t count = 0;
    for (const char *at = scratch_log(); (at = strstr(at, part)); at++)
        count++;
    return count;
}
