/* The cases that gpumem check runs too. Here the fake drivers watch them. */
#include "../../tools/check/api/cases.h"
#include "api/support.h"

#define RUN_HEAP(body) run_on_each_heap(body, "")
#define RUN_PLAIN run_plainly
#define SHARED_TEST(form, name, needs_addresses, rule)                                             \
    Test(shared, name, .timeout = 120)                                                             \
    {                                                                                              \
        RUN_##form(api_##name);                                                                    \
    }

API_CASES(SHARED_TEST)
