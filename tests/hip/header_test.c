/* Compares the plugin's declarations of the HIP runtime with the installed header's. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#if __has_include(<hip/hip_runtime_api.h>)

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): HIP's own switch. */
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

#include "header_facts.h"

#include <gpumem/hip.h>

static void compare(const struct fact *own, const struct fact *theirs)
{
    for (size_t i = 0; theirs[i].name; i++)
        cr_expect_eq(own[i].value, theirs[i].value, "%s differs", theirs[i].name);
}

Test(hip_header, constants_and_layouts_agree)
{
    compare(own_facts, (const struct fact[]){HIP_FACTS});
    cr_expect_eq(HIP_VERSION, HIP_VERSION_MAJOR * own_major_unit +
                                  HIP_VERSION_MINOR * own_minor_unit + HIP_VERSION_PATCH);
}

Test(hip_header, the_layout_for_paging_agrees)
{
    if (HIP_VERSION_MAJOR < 6)
        cr_skip_test("the header is of ROCm %d, where the plugin does not page", HIP_VERSION_MAJOR);
    compare(own_paging_facts, (const struct fact[]){HIP_PAGING_FACTS});
}

/* A release that changes a function's types gives it a new symbol behind a macro. */
#define TEXT(word) #word
#define CHECK_FUNCTION(result, name, ...)                                                          \
    cr_expect_str_eq(TEXT(name), #name);                                                           \
    cr_expect(_Generic(&(name), result(*)(__VA_ARGS__) : 1, default : 0), #name " differs");

Test(hip_header, symbols_and_signatures_agree)
{
    HIP_FUNCTIONS(CHECK_FUNCTION);
}

Test(hip_header, the_public_header_has_hips_types)
{
    cr_expect(_Generic(gpumem_hip_stream(NULL), hipStream_t : 1, default : 0));
}

#else

Test(hip_header, agrees_with_rocm)
{
    const char *ci = secure_getenv("CI");
    cr_assert(!ci || strcmp(ci, "true") != 0, "CI needs hip/hip_runtime_api.h");
    cr_skip_test("hip/hip_runtime_api.h was not found; install libamdhip64-dev");
}

#endif
