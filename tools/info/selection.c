/* Why the selector gave this device, and not each of the others. */
#include "config/masks.h"
#include "config/selector.h"
#include "info/info.h"
#include "output.h"

#include <stdlib.h>
#include <string.h>

typedef struct review {
    gpumem_runtime *runtime;
    json_t *document;
    json_t *mentioned; /* a set of the backends that were explained */
    bool reached;      /* the walk has come to the selected device */
} review;

/* NULL if there is none. */
static const json_t *plugin_named(const review *self, const char *name)
{
    const json_t *plugins = json_object_get(self->document, "plugins");
    for (size_t i = 0; i < json_array_size(plugins); i++)
        if (strcmp(text_at(json_array_get(plugins, i), "name"), name) == 0)
            return json_array_get(plugins, i);
    return NULL;
}

static uint32_t count_gpus(const json_t *plugin)
{
    const json_t *devices = json_object_get(plugin, "devices");
    uint32_t count = 0;
    for (size_t i = 0; i < json_array_size(devices); i++)
        count += !json_is_true(json_object_get(json_array_get(devices, i), "software"));
    return count;
}

static void pass_over(review *self, const char *choice, const char *reason)
{
    json_array_append_new(json_object_get(self->document, "passed_over"),
                          json_pack("{s:s,s:o}", "choice", choice, "reason", json_of_text(reason)));
}

/* The runtime keeps no failure to open, so this asks again. */
static void pass_over_unopened(review *self, const char *choice)
{
    gpumem_device *device;
    if (gpumem_device_open(self->runtime, choice, &device) == GPUMEM_OK) {
        gpumem_device_release(device);
        pass_over(self, choice, "it would not open, though it did at a second try");
        return;
    }
    char *repeated =
        format_text("cannot open '%s'. Tried %.*s: ", choice, (int)strcspn(choice, ":"), choice);
    const char *reason = gpumem_last_error();
    if (strncmp(reason, repeated, strlen(repeated)) == 0)
        reason += strlen(repeated);
    pass_over(self, choice, reason);
    free(repeated);
}

/* Why `auto` does not try the plugin's devices, or NULL. Sets `*has_gpu` if it has a visible one.
 */
static char *objection_of_auto(const json_t *plugin, const char *name, bool *has_gpu)
{
    if (!json_array_size(json_object_get(plugin, "devices")) ||
        strcmp(name, SELECTOR_LAST_RESORT) == 0)
        return NULL;
    uint32_t count = count_gpus(plugin);
    if (!count)
        return format_text("it has only software devices; name it to use one");
    bool needs_masks = strcmp(name, SELECTOR_ANY_VENDOR) == 0;
    const char *mask = needs_masks ? mask_that_hides_all(name, count) : NULL;
    *has_gpu = !mask;
    if (needs_masks && !mask)
        mask = mask_that_may_hide_some(name, count);
    return mask ? format_text(MASKS_HIDDEN_FORMAT, mask) : NULL;
}

/* `objection`, if not NULL, is why the choice was not tried. */
static void review_choice(review *self, const selector_choice *choice, const char *objection)
{
    if (self->reached)
        return;
    json_object_set_new(self->mentioned, choice->backend, json_true());
    const json_t *plugin = plugin_named(self, choice->backend);
    const json_t *index = json_object_get(json_object_get(self->document, "device"), "index");
    char text[SELECTOR_TEXT_SIZE];
    selector_format(&(selector){.count = 1, .choices = {*choice}}, text);
    if (objection)
        pass_over(self, text, objection);
    else if (strcmp(choice->backend, text_at(self->document, "backend")) == 0 &&
             (!choice->has_index || choice->index == json_integer_value(index)))
        self->reached = true;
    else if (text_at(plugin, "reason"))
        pass_over(self, text, text_at(plugin, "reason"));
    else
        pass_over_unopened(self, text);
}

static void review_auto(review *self)
{
    static const char *const order[] = {SELECTOR_AUTO_ORDER};
    bool has_gpu = false;
    for (size_t i = 0; i < sizeof order / sizeof *order && !has_gpu; i++) {
        selector_choice choice = {0};
        selector_take_name(order[i], choice.backend);
        char *objection = objection_of_auto(plugin_named(self, order[i]), order[i], &has_gpu);
        review_choice(self, &choice, objection);
        free(objection);
    }
}

static void review_the_rest(review *self)
{
    const json_t *plugins = json_object_get(self->document, "plugins");
    for (size_t i = 0; i < json_array_size(plugins); i++) {
        const json_t *plugin = json_array_get(plugins, i);
        const char *name = text_at(plugin, "name");
        if (text_at(plugin, "reason") || json_object_get(self->mentioned, name))
            continue;
        char *reason = format_text("it was not tried; to use it, set backend = %s", name);
        pass_over(self, name, reason);
        free(reason);
    }
}

static const char *rule_of(const selector *chosen)
{
    if (chosen->count > 1)
        return "takes the first in the list that can run";
    if (strcmp(chosen->choices[0].backend, SELECTOR_AUTO) == 0)
        return "takes the first GPU, and " SELECTOR_LAST_RESORT " if there is none";
    return "names it";
}

void info_explain_selection(gpumem_runtime *runtime, json_t *document)
{
    const char *text;
    const char *source;
    json_t *line;
    selector chosen;
    if (!text_at(document, "backend") ||
        json_unpack(document, "{s:{s:{s:{s:s,s:s,s:o}}}}", "origins", "runtime", "backend", "text",
                    &text, "source", &source, "line", &line) != 0 ||
        selector_parse(text, &chosen) != GPUMEM_OK)
        return;
    char *place = json_is_null(line)
                      ? format_text("%s", source)
                      : format_text("%s:%" JSON_INTEGER_FORMAT, source, json_integer_value(line));
    char *selection = format_text("backend = %s (%s) %s", text, place, rule_of(&chosen));
    json_object_set_new(document, "selection", json_of_text(selection));
    free(selection);
    free(place);

    review self = {.runtime = runtime, .document = document, .mentioned = json_object()};
    for (size_t i = 0; i < chosen.count; i++) {
        if (strcmp(chosen.choices[i].backend, SELECTOR_AUTO) == 0)
            review_auto(&self);
        else
            review_choice(&self, &chosen.choices[i], NULL);
    }
    review_the_rest(&self);
    json_decref(self.mentioned);
}
