/* The verdicts as text and as JSON. */
#include "check/report.h"

#include "output.h"

#include <stdlib.h>
#include <string.h>

static const char *const verdict_names[] = {"not_run", "passed", "skipped", "failed"};

/* A plugin may have written anywhere on the board, so this copy is what gets printed. */
typedef struct result {
    verdict verdict;
    char entry[ENTRY_SIZE];
    char facts[FACTS_SIZE];
    char warning[FACTS_SIZE];
} result;

static result result_of(const case_board *board, size_t index)
{
    const case_outcome *outcome = &board->outcomes[index];
    result copy = {.verdict = outcome->verdict};
    if (copy.verdict > VERDICT_FAILED)
        copy.verdict = VERDICT_FAILED;
    if (copy.verdict >= VERDICT_SKIPPED) {
        memcpy(copy.entry, outcome->entry, ENTRY_SIZE - 1);
        memcpy(copy.facts, outcome->facts, FACTS_SIZE - 1);
    } else if (copy.verdict == VERDICT_PASSED) {
        memcpy(copy.warning, outcome->facts, FACTS_SIZE - 1);
    }
    return copy;
}

static json_t *json_of_field(const char *text, size_t size)
{
    char *copy = format_text("%.*s", (int)size, text);
    json_t *value = json_of_text(*copy ? copy : NULL);
    free(copy);
    return value;
}

static void print_and_release(json_t *document)
{
    print_json(document);
    json_decref(document);
}

void report_list(const case_board *board, bool as_json)
{
    json_t *cases = json_array();
    const check_case *each;
    for (size_t i = 0; (each = case_at(i, NULL)); i++) {
        if (!board->outcomes[i].wanted)
            continue;
        if (as_json)
            json_array_append_new(cases,
                                  json_pack("{ssss}", "name", each->name, "rule", each->rule));
        else
            print_line("%-38s %s", each->name, each->rule);
    }
    if (as_json)
        print_and_release(json_pack("{sO}", "cases", cases));
    json_decref(cases);
}

static void print_result(const check_case *chosen, const result *seen)
{
    if (*seen->warning) {
        print_line("warn  %s: %s", chosen->name, seen->warning);
    } else if (seen->verdict == VERDICT_PASSED) {
        print_line("ok    %s", chosen->name);
    } else if (seen->verdict == VERDICT_SKIPPED) {
        print_line("skip  %s: %s", chosen->name, seen->facts);
    } else {
        print_line("FAIL  %s", chosen->name);
        print_line("        rule:  %s", chosen->rule);
        if (*seen->entry)
            print_line("        entry: %s", seen->entry);
        print_line("        seen:  %s", seen->facts);
    }
}

void report_progress(const case_board *board)
{
    static verdict printed[CASE_LIMIT];
    const check_case *each;
    for (size_t i = 0; (each = case_at(i, NULL)); i++) {
        result seen = result_of(board, i);
        if (board->outcomes[i].wanted && seen.verdict == VERDICT_NONE)
            break;
        /* Loading is done again in each child, so its verdict can change. */
        if (seen.verdict == printed[i])
            continue;
        if (i == 0 && !printed[0] && board->described) {
            print_line("%.*s:%u (%.*s), from %.*s", (int)sizeof board->backend, board->backend,
                       board->device_index, (int)sizeof board->device_name, board->device_name,
                       PATH_MAX, board->path);
            print_blank_line();
        }
        print_result(each, &seen);
        printed[i] = seen.verdict;
    }
    (void)fflush(stdout);
}

static json_t *json_of_cases(const case_board *board, const char *unfinished)
{
    json_t *cases = json_array();
    const check_case *each;
    for (size_t i = 0; (each = case_at(i, NULL)); i++) {
        result seen = result_of(board, i);
        if (!board->outcomes[i].wanted)
            continue;
        json_t *detail = seen.verdict == VERDICT_NONE ? json_of_text(unfinished)
                                                      : json_of_field(seen.facts, FACTS_SIZE);
        json_array_append_new(cases,
                              json_pack("{sssssssososo}", "name", each->name, "result",
                                        verdict_names[seen.verdict], "rule", each->rule, "entry",
                                        json_of_field(seen.entry, ENTRY_SIZE), "detail", detail,
                                        "warning", json_of_field(seen.warning, FACTS_SIZE)));
    }
    return cases;
}

static json_t *json_of_subject(const case_board *board)
{
    if (!board->described)
        return json_pack("{snsnsn}", "backend", "path", "device");
    return json_pack(
        "{sosos{sIso}}", "backend", json_of_field(board->backend, sizeof board->backend), "path",
        json_of_field(board->path, PATH_MAX), "device", "index", (json_int_t)board->device_index,
        "name", json_of_field(board->device_name, sizeof board->device_name));
}

bool report_finish(const case_board *board, const char *unfinished, bool as_json)
{
    size_t counts[VERDICT_FAILED + 1] = {0};
    size_t warnings = 0;
    for (size_t i = 0; case_at(i, NULL); i++) {
        result seen = result_of(board, i);
        counts[seen.verdict] += board->outcomes[i].wanted;
        warnings += board->outcomes[i].wanted && *seen.warning;
    }
    bool conforms = !counts[VERDICT_FAILED] && !counts[VERDICT_NONE];
    if (as_json) {
        json_t *document = json_of_subject(board);
        json_object_set_new(document, "ok", json_boolean(conforms));
        for (size_t i = 1; i <= VERDICT_FAILED + 1; i++) {
            size_t each = i % (VERDICT_FAILED + 1);
            json_object_set_new(document, verdict_names[each], json_of_count(counts[each]));
        }
        json_object_set_new(document, "warnings", json_of_count(warnings));
        json_object_set_new(document, "cases", json_of_cases(board, unfinished));
        print_and_release(document);
    } else {
        report_progress(board);
        print_blank_line();
        char warned[48] = "";
        if (warnings)
            (void)snprintf(warned, sizeof warned, " (%zu with a warning)", warnings);
        print_line("%zu passed%s, %zu failed, %zu skipped", counts[VERDICT_PASSED], warned,
                   counts[VERDICT_FAILED], counts[VERDICT_SKIPPED]);
        if (counts[VERDICT_NONE] && unfinished)
            print_line("%zu not run: %s", counts[VERDICT_NONE], unfinished);
    }
    result loading = result_of(board, 0);
    if (loading.verdict == VERDICT_FAILED)
        print_problem("cannot check the plugin: %s%s%s", loading.entry, *loading.entry ? ": " : "",
                      loading.facts);
    return conforms;
}
