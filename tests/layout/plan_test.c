/* gpumem_layout_plan against the expected results in layout-vectors.txt. */
#include <gpumem/gpumem.h>

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_TENSORS = 16,
    UNTOUCHED = 77
};

typedef struct vector {
    int line;
    gpumem_policy policy;
    uint64_t alignment;
    gpumem_status status;
    uint64_t total;
    size_t count;
    gpumem_shape shapes[MOST_TENSORS];
    gpumem_layout layouts[MOST_TENSORS];
} vector;

static char *word(char **rest)
{
    char *found = strsep(rest, " \n");
    cr_assert(found && *found, "a line of the vectors is too short");
    return found;
}

static uint64_t number(const char *text)
{
    char *end = NULL;
    uint64_t value = strtoull(text, &end, 10);
    cr_assert(end != text && !*end, "<%s> is not a number", text);
    return value;
}

static uint32_t read_list(char *text, uint64_t *out)
{
    uint32_t count = 0;
    while (text && *text != '-') {
        cr_assert_lt(count, GPUMEM_MAX_RANK);
        out[count++] = number(strsep(&text, ","));
    }
    return count;
}

static void read_case(vector *vector, char *rest)
{
    vector->policy =
        strcmp(word(&rest), "pitched") == 0 ? GPUMEM_POLICY_PITCHED : GPUMEM_POLICY_CONTIGUOUS;
    vector->alignment = number(word(&rest));
    const char *result = word(&rest);
    if (strcmp(result, "too-big") == 0)
        vector->status = GPUMEM_ERROR_TOO_BIG;
    else if (strcmp(result, "invalid-argument") == 0)
        vector->status = GPUMEM_ERROR_INVALID_ARGUMENT;
    else
        vector->total = number(result);
}

static void read_tensor(vector *vector, char *rest)
{
    cr_assert_lt(vector->count, MOST_TENSORS);
    gpumem_shape *shape = &vector->shapes[vector->count];
    gpumem_layout *layout = &vector->layouts[vector->count++];
    shape->rank = read_list(word(&rest), shape->dims);
    shape->element_size = (uint32_t)number(word(&rest));
    shape->strategy = strcmp(word(&rest), "optimized") == 0 ? GPUMEM_STRATEGY_OPTIMIZED
                                                            : GPUMEM_STRATEGY_CONTIGUOUS;
    if (vector->status)
        return;
    layout->offset = number(word(&rest));
    layout->size = number(word(&rest));
    layout->pitch = number(word(&rest));
    cr_assert_eq(read_list(word(&rest), layout->strides), shape->rank);
}

static bool agrees(const gpumem_layout *got, const gpumem_layout *wanted, const gpumem_shape *shape)
{
    return got->offset == wanted->offset && got->size == wanted->size &&
           got->pitch == wanted->pitch && got->shape.rank == shape->rank &&
           got->shape.element_size == shape->element_size &&
           memcmp(got->shape.dims, shape->dims, shape->rank * sizeof(uint64_t)) == 0 &&
           memcmp(got->strides, wanted->strides, shape->rank * sizeof(uint64_t)) == 0;
}

static void check(const vector *vector)
{
    gpumem_layout layouts[MOST_TENSORS] = {{.size = UNTOUCHED}};
    uint64_t total = UNTOUCHED;
    gpumem_status status = gpumem_layout_plan(vector->policy, vector->alignment, vector->shapes,
                                              vector->count, layouts, &total);
    cr_assert_eq(status, vector->status, "line %d: %s", vector->line, gpumem_status_name(status));
    if (status) {
        cr_expect(*gpumem_last_error() && total == UNTOUCHED && layouts[0].size == UNTOUCHED,
                  "line %d: a failure wrote a result, or no message", vector->line);
        return;
    }
    cr_expect_eq(total, vector->total, "line %d: the total", vector->line);
    for (size_t i = 0; i < vector->count; i++)
        cr_expect(agrees(&layouts[i], &vector->layouts[i], &vector->shapes[i]),
                  "line %d: tensor %zu", vector->line, i);
}

Test(plan, agrees_with_every_vector)
{
    FILE *file = fopen(SOURCE_DIR "/tests/layout/layout-vectors.txt", "r");
    cr_assert(file);
    vector current = {0};
    char text[512];
    for (int line = 1; fgets(text, sizeof text, file); line++) {
        char *rest = text;
        if (*text == '#' || *text == '\n')
            continue;
        if (strcmp(word(&rest), "tensor") == 0) {
            read_tensor(&current, rest);
            continue;
        }
        cr_assert_str_eq(text, "case");
        if (current.line)
            check(&current);
        current = (vector){.line = line};
        read_case(&current, rest);
    }
    fclose(file);
    cr_assert(current.line, "there are no vectors");
    check(&current);
}

Test(plan, refuses_what_the_vectors_cannot_say)
{
    const gpumem_shape shapes[] = {{.rank = 1, .element_size = 4, .dims = {3}},
                                   {.rank = GPUMEM_MAX_RANK + 1, .element_size = 4},
                                   {.element_size = 4, .strategy = (gpumem_strategy)9}};
    const gpumem_status refused = GPUMEM_ERROR_INVALID_ARGUMENT;
    cr_assert_eq(gpumem_layout_plan(GPUMEM_POLICY_PITCHED, 16, shapes, 1, NULL, NULL), GPUMEM_OK);
    cr_assert_eq(gpumem_layout_plan(GPUMEM_POLICY_AUTO, 16, shapes, 1, NULL, NULL), refused);
    cr_assert_eq(gpumem_layout_plan(GPUMEM_POLICY_PITCHED, 16, NULL, 1, NULL, NULL), refused);
    cr_assert_eq(gpumem_layout_plan(GPUMEM_POLICY_PITCHED, 16, shapes + 2, 1, NULL, NULL), refused);
    cr_assert_eq(gpumem_layout_plan(GPUMEM_POLICY_PITCHED, 16, shapes, 2, NULL, NULL), refused);
    cr_assert(strstr(gpumem_last_error(), "tensor 1"));
}
