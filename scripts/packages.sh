# shellcheck shell=sh
# Finds out which packages are missing and installs them. Source this file.

missing_packages=

# need_program PROGRAM PACKAGE
need_program() {
    command -v "${1%% *}" >/dev/null 2>&1 || missing_packages="$missing_packages $2"
}

# has_header HEADER [PKG-CONFIG NAME]
has_header() {
    # shellcheck disable=SC2086 # both variables may hold several words
    echo "#include <$1>" | ${CC:-cc} ${CPPFLAGS-} -E - >/dev/null 2>&1 ||
        { [ -n "${2-}" ] && pkg-config --exists "$2" 2>/dev/null; }
}

# need_header HEADER PACKAGE [PKG-CONFIG NAME]
need_header() {
    has_header "$1" "${3-}" || missing_packages="$missing_packages $2"
}

install_missing() {
    [ -n "$missing_packages" ] || return 0
    if [ ! -f /etc/debian_version ] || ! command -v apt-get >/dev/null 2>&1; then
        echo "Install your system's equivalents of these Debian packages, then run this again:" >&2
        echo " $missing_packages" >&2
        exit 1
    fi
    as_root=
    if [ "$(id -u)" != 0 ]; then
        as_root=sudo
        if ! command -v sudo >/dev/null 2>&1; then
            echo "Run this as root, then try again: apt-get install$missing_packages" >&2
            exit 1
        fi
    fi
    echo "Installing$missing_packages" >&2
    # One unreachable source fails the update, though the packages may all come from others.
    update_output=$($as_root apt-get update -qq 2>&1) || echo "$update_output" >&2
    # shellcheck disable=SC2086 # a list of words
    if ! install_output=$($as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq \
        -o DPkg::Lock::Timeout=120 --no-install-recommends $missing_packages 2>&1); then
        echo "$install_output" | tail -n 20 >&2
        echo "Could not install$missing_packages" >&2
        exit 1
    fi
    missing_packages=
}
