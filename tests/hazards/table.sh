#!/bin/bash
# Checks that README.md has a row for each hazard, and that every test which a row names exists.
set -euo pipefail
tests=$SOURCE_DIR/tests
defined=$(cat "$tests"/*/*_test.c | sed -nE \
    -e 's/^(Test|[A-Z]+_TEST(_WITH)?)\((\w+), (\w+).*/\3\/\4/p' \
    -e 's/^CAPTURE_TEST\((\w+).*/capture\/\1/p')
status=0
for hazard in $(seq "$(grep -c '^| [0-9]' "$tests/hazards/README.md")"); do
    # shellcheck disable=SC2016 # the backquotes are Markdown's
    names=$(grep "^| $hazard |" "$tests/hazards/README.md" | grep -o '`[^`]*`' | tr -d '`') ||
        { echo "FAIL: hazard $hazard names no test" && status=1; }
    for name in $names; do
        [ -f "$tests/hazards/$name" ] || grep -qxF "$name" <<<"$defined" ||
            { echo "FAIL: hazard $hazard names $name, which does not exist" && status=1; }
    done
done
exit $status
