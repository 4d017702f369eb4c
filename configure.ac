dnl The version is kept in one place, include/gpumem/types.h.
AC_PREREQ([2.69])
AC_INIT([gpumem],
        m4_esyscmd_s([sed -n 's/^#define GPUMEM_VERSION_[A-Z]* //p' include/gpumem/types.h | paste -sd. -]))
AC_CONFIG_SRCDIR([include/gpumem/gpumem.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_LN_S
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

dnl ---- Warnings

AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror], [make warnings errors, except in tests])],
    [], [enable_werror=no])
WARNING_CFLAGS="-Wall -Wextra -Wconversion"
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([WARNING_CFLAGS])

dnl ---- The library

AC_SEARCH_LIBS([dladdr], [dl], [], [AC_MSG_ERROR([the C library has no dladdr])])
GPUMEM_LIBRARY([LTDL], [ltdl], [ltdl.h], [ltdl], [lt_dladvise_local])
AS_IF([test "$have_LTDL" = no],
    [AC_MSG_ERROR([libltdl was not found; install libltdl-dev or libtool-ltdl-devel])])
GPUMEM_LIBRARY([INIH], [inih], [ini.h], [inih], [ini_parse_stream])
AS_IF([test "$have_INIH" = no],
    [AC_MSG_ERROR([inih was not found; install libinih-dev or inih-devel])])

dnl ---- Plugins

AC_ARG_ENABLE([cuda],
    [AS_HELP_STRING([--disable-cuda], [leave out the CUDA plugin, which builds without a toolkit])],
    [], [enable_cuda=auto])
AS_CASE([$enable_cuda],
    [auto], [AS_CASE([$host_os], [linux*], [enable_cuda=yes], [enable_cuda=no])],
    [yes|no], [],
    [AC_MSG_ERROR([--enable-cuda takes yes, no or auto, not '$enable_cuda'])])
AM_CONDITIONAL([ENABLE_CUDA], [test "$enable_cuda" = yes])

dnl ---- The command

GPUMEM_LIBRARY([JANSSON], [jansson], [jansson.h], [jansson], [json_dumpf])
AS_IF([test "$have_JANSSON" = no],
    [AC_MSG_ERROR([Jansson was not found; install libjansson-dev or jansson-devel])])
GPUMEM_LIBRARY([ZLIB], [zlib], [zlib.h], [z], [gzread])
AS_IF([test "$have_ZLIB" = no],
    [AC_MSG_ERROR([zlib was not found; install zlib1g-dev or zlib-devel])])

dnl ---- Tests, examples and benchmarks

GPUMEM_LIBRARY([CRITERION], [criterion], [criterion/criterion.h], [criterion], [criterion_run_all_tests])
AM_CONDITIONAL([HAVE_CRITERION], [test "$have_CRITERION" = yes])

AC_ARG_VAR([NVCC], [the CUDA compiler, for examples and benchmarks; "no" leaves those out])
AS_IF([test "$enable_cuda" = no], [NVCC=no])
AS_IF([test -z "$NVCC"], [AC_PATH_PROG([NVCC], [nvcc], [no], [$PATH$PATH_SEPARATOR/usr/local/cuda/bin])])
AM_CONDITIONAL([HAVE_NVCC], [test "$NVCC" != no])

AC_CONFIG_FILES([Makefile gpumem.pc])
AC_OUTPUT

AS_IF([test "$silent" != yes], [cat <<SUMMARY

gpumem $PACKAGE_VERSION
  prefix              $prefix
  host plugin         yes
  CUDA plugin         $enable_cuda
  Criterion tests     $have_CRITERION
  CUDA compiler       $NVCC
  warnings as errors  $enable_werror
SUMMARY
])
