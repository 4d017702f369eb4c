/* Named numbers, to compare a plugin's declarations of its driver with the driver's own header. */
#ifndef PLUGIN_FACTS_H
#define PLUGIN_FACTS_H

#include <stddef.h>
#include <stdint.h>

struct fact {
    const char *name; /* NULL ends a list */
    uint64_t value;
};

/* clang-format off */
#define FACT(expression) {#expression, (uint64_t)(expression)},
#define CONSTANT_FACT(name, value) {#name, (uint64_t)(name)},
#define FIELD_FACTS(type, field) FACT(offsetof(type, field)) FACT(sizeof(((type *)0)->field))
/* clang-format on */

/* As the plugin's types have them. */
extern const struct fact own_facts[];

#endif
