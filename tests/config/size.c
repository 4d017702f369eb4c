/* Sizes and percentages. */
#include "config/size.h"
#include "config/scratch.h"

#define GIB (UINT64_C(1) << 30)

TestSuite(size, .timeout = 60);

Test(size, every_spelling_is_binary_and_exact)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {
        {"0", 0},
        {"4096", 4096},
        {"010 bytes", 10},
        {"1k", 1024},
        {"512M", GIB / 2},
        {"8G", 8 * GIB},
        {"8 GiB", 8 * GIB},
        {"8\tgib", 8 * GIB},
        {"8Gi", 8 * GIB},
        {"1.5GB", GIB + GIB / 2},
        {".5 G", GIB / 2},
        {"0.1 GB", GIB / 10},
        {"0.99999999999999999999999999 G", GIB - 1},
        {"2 TB", 2048 * GIB},
        {"4294967297", 4 * GIB + 1},
        {"16383 PiB", UINT64_C(16383) << 50},
        {"18446744073709551615", UINT64_MAX},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        uint64_t bytes;
        CHECK_OK(size_parse(cases[i].text, &bytes));
        cr_expect_eq(bytes, cases[i].bytes, "%s", cases[i].text);
        char text[NUMBER_TEXT_SIZE];
        size_format(cases[i].bytes, text);
        CHECK_OK(size_parse(text, &bytes));
        cr_expect_eq(bytes, cases[i].bytes, "%s", text);
    }
}

Test(size, a_bad_one_gets_its_cause)
{
    static const char *const cases[][2] = {
        {"", "expected a size"},
        {".", "expected a size"},
        {"GB", "expected a size"},
        {"-1G", "expected a size"},
        {"1,5 GB", "comma"},
        {"1,024", "comma"},
        {"1 024", "'024' is not a unit"},
        {"1.2.3G", "is not a unit"},
        {"1e9", "'e9' is not a unit"},
        {"0x10", "is not a unit"},
        {"8 Gbit", "'Gbit' is not a unit"},
        {"0.8", "a fraction needs a unit"},
        {"18446744073709551616", "below 2^64"},
        {"16384 PiB", "below 2^64"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        uint64_t bytes;
        CHECK_FAILURE(size_parse(cases[i][0], &bytes), GPUMEM_ERROR_CONFIG, cases[i][1]);
    }
}

Test(size, percentages_count_millionths)
{
    uint64_t millionths;
    CHECK_OK(percent_parse("2.5 %", &millionths));
    cr_assert_eq(millionths, 25000);
    CHECK_FAILURE(percent_parse("100.01%", &millionths), GPUMEM_ERROR_CONFIG, "at most 100%");
    CHECK_FAILURE(percent_parse("2", &millionths), GPUMEM_ERROR_CONFIG, "such as 80% or 2.5%");
    CHECK_FAILURE(percent_parse("2,5%", &millionths), GPUMEM_ERROR_CONFIG, "comma");
    for (uint64_t original = 0; original <= 1000000; original += original < 200 ? 1 : 4999) {
        char text[NUMBER_TEXT_SIZE];
        percent_format(original, text);
        CHECK_OK(percent_parse(text, &millionths));
        cr_assert_eq(millionths, original, "%s", text);
    }
}
