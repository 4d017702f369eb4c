#!/bin/bash
# Runs the example under the validation layer, on lavapipe unless VK_DRIVER_FILES names a driver.
set -euo pipefail

missing() {
    [ "${CI-}" != true ] || { echo "FAIL: $1" && exit 1; }
    echo "SKIP: $1" && exit 77
}

shader=$BUILD_DIR/examples/vulkan/affine.spv
[ -f "$shader" ] || shader=$SOURCE_DIR/examples/vulkan/affine.spv
[ -f "$shader" ] || missing "the shader was not compiled; install glslang-tools and configure again"

if [ -z "${VK_DRIVER_FILES-}" ]; then
    for manifest in /usr/{,local/}share/vulkan/icd.d/lvp_icd{,."$(uname -m)"}.json; do
        [ ! -f "$manifest" ] || VK_DRIVER_FILES=$manifest
    done
    [ -n "${VK_DRIVER_FILES-}" ] || missing "there is no lavapipe; install mesa-vulkan-drivers"
fi
# Older loaders know only the second name.
export VK_DRIVER_FILES VK_ICD_FILENAMES=$VK_DRIVER_FILES

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cat >"$work/vk_layer_settings.txt" <<SETTINGS
khronos_validation.report_flags = error,warn,perf
khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG
khronos_validation.log_filename = $work/messages
SETTINGS
export VK_LAYER_SETTINGS_PATH=$work/vk_layer_settings.txt
export VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
export VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
VK_LAYER_ENABLES+=:VALIDATION_CHECK_ENABLE_SYNCHRONIZATION_VALIDATION_QUEUE_SUBMIT
# Mesa wants a runtime folder, and would leave a shader cache in the user's home.
export XDG_RUNTIME_DIR=$work XDG_CACHE_HOME=$work
# The driver and the layer leak, and are unloaded before a suppression could name them.
export ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0

status=0
"$BUILD_DIR/examples/vulkan/affine" "$shader" || status=$?
if [ -s "$work/messages" ]; then
    echo "FAIL: the validation layer reported:"
    head -n 40 "$work/messages"
    exit 1
fi
[ $status = 0 ] || exit 1
# The layer creates its log even when it has nothing to say.
[ -f "$work/messages" ] || missing "no validation layer ran; install vulkan-validationlayers"
