/* Compares the plugin's declarations of the CUDA driver with the toolkit's. */
#include <criterion/criterion.h>

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

/* Older toolkits lack some of the errors. */
#if defined(CUDA_VERSION) && CUDA_VERSION >= 13000

#include "cuda_header_facts.h"

#include <gpumem/cuda.h>

Test(cuda_header, constants_and_layouts_agree)
{
    const struct fact facts[] = {CUDA_FACTS};
    for (size_t i = 0; facts[i].name; i++)
        cr_expect_eq(own_facts[i].value, facts[i].value, "%s differs", facts[i].name);
}

#define TEXT(word) #word
#define EXPANDED(word) TEXT(word)
#define CHECK_FUNCTION(name, symbol, ...)                                                          \
    cr_expect_str_eq(EXPANDED(name), #symbol);                                                     \
    cr_expect(_Generic(&(symbol), CUresult(*)(__VA_ARGS__) : 1, default : 0), #name " differs");

Test(cuda_header, symbols_and_signatures_agree)
{
    CUDA_FUNCTIONS(CHECK_FUNCTION);
    CUDA_NEWER_FUNCTIONS(CHECK_FUNCTION);
}

Test(cuda_header, the_public_header_has_the_toolkits_types)
{
    gpumem_cuda_device device = {0};
    cr_expect(_Generic(device.context, CUcontext : 1, default : 0));
    cr_expect(_Generic(gpumem_cuda_stream(NULL), CUstream : 1, default : 0));
}

#else

Test(cuda_header, agrees_with_the_toolkit)
{
    cr_skip_test("no cuda.h of CUDA 13 or later was found");
}

#endif
