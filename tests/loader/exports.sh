#!/bin/sh
# The library exports the functions of the public headers, and nothing else.
set -eu
declared=$(cat "$SOURCE_DIR"/include/gpumem/*.h | grep -v '^#' | tr '\n' ' ' |
    grep -o 'GPUMEM_API [^(]*(' | grep -o 'gpumem_[a-z0-9_]*($' | tr -d '(' |
    grep -v -x gpumem_plugin_entry | sort -u)
exported=$(nm -D --defined-only "$BUILD_DIR/runtime/.libs/libgpumem.so" |
    awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort -u)
[ "$declared" != "$exported" ] || exit 0
echo "These are declared or exported, but not both; see runtime/libgpumem.map:"
printf '%s\n%s\n' "$declared" "$exported" | sort | uniq -u
exit 1
