/* Where plugins are found. */
#include "loader/fixture.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(discovery, .init = scratch_enter, .fini = fixture_leave, .timeout = 60);

Test(discovery, lists_plugins_in_the_order_of_auto_and_loads_none)
{
    static const char *const expected[] = {"cuda", "hip", "vulkan", "host", "able", "zeta2"};
    for (size_t i = 0; i < 6; i++)
        install_mock(expected[i]);
    scratch_write_text("plugins/README", "");
    scratch_write_text("plugins/gpumem-host.la", "dlname='elsewhere.so'\n");
    scratch_write_text("plugins/gpumem-old.so.bak", "");
    scratch_write_text("plugins/gpumem-folder.so/file", "");
    scratch_write_text("plugins/libother.so", "");
    install_mock("cuda copy");
    install_mock("storage");
    CHECK_OK(start_runtime(""));
    uint32_t count;
    CHECK_OK(gpumem_runtime_backend_count(runtime, &count));
    cr_assert_eq(count, 6);
    cr_assert_null(dlopen(scratch_path("plugins/gpumem-cuda.so"), RTLD_NOW | RTLD_NOLOAD));
    CHECK_CONTAINS(scratch_log(), "gpumem-cuda copy.so is ignored");
    CHECK_CONTAINS(scratch_log(), "gpumem-storage.so is ignored");
    gpumem_backend_info info = {.struct_size = sizeof info};
    for (uint32_t i = 0; i < count; i++) {
        CHECK_OK(gpumem_runtime_backend_info(runtime, i, &info));
        cr_assert_str_eq(info.name, expected[i]);
        cr_assert_eq(info.status, GPUMEM_OK, "%s", info.reason);
    }
    CHECK_FAILURE(gpumem_runtime_backend_info(runtime, count, &info), GPUMEM_ERROR_NOT_FOUND,
                  "no backend 6");
}

Test(discovery, the_variable_comes_before_the_setting)
{
    install_mock("mine");
    const char *first = scratch_copy("first/gpumem-mine.so", BUILT("mock"));
    setenv("GPUMEM_PLUGIN_PATH", "~/absent::~/first", 1);
    CHECK_OK(start_runtime(""));
    cr_assert_str_eq(backend_named("mine").path, first);
    CHECK_CONTAINS(scratch_log(), "plugins/gpumem-mine.so is hidden by");
    CHECK_CONTAINS(scratch_log(), scratch_format("2 the plugin directory %s cannot be read",
                                                 scratch_path("absent")));
}

Test(discovery, a_relative_directory_is_refused)
{
    setenv("GPUMEM_PLUGIN_PATH", "plugins", 1);
    CHECK_FAILURE(start_runtime(""), GPUMEM_ERROR_CONFIG,
                  "$GPUMEM_PLUGIN_PATH: 'plugins' is relative");
    cr_assert_null(runtime);
}

Test(discovery, a_moved_library_finds_the_plugins_beside_it)
{
    scratch_copy("moved:here/libgpumem.so.0", BUILD_DIR "/runtime/.libs/libgpumem.so.0");
    const char *plugin = scratch_copy("moved:here/gpumem/gpumem-beside.so", BUILT("mock"));
    void *library = dlopen("moved:here/libgpumem.so.0", RTLD_LAZY | RTLD_LOCAL);
    cr_assert_not_null(library, "%s", dlerror());
    cr_assert_eq(chdir("/"), 0);
    __typeof__(gpumem_runtime_backend_info) *backend_info =
        dlsym(library, "gpumem_runtime_backend_info");
    gpumem_backend_info info = {.struct_size = sizeof info};
    cr_assert_eq(backend_info(NULL, 0, &info), GPUMEM_OK);
    cr_assert_str_eq(info.path, plugin);
    cr_assert_eq(info.device_count, 2);
}
