dnl GPUMEM_LIBRARY(PREFIX, PACKAGE, HEADER, LIBRARY, FUNCTION)
dnl Sets PREFIX_CFLAGS, PREFIX_LIBS and have_PREFIX. Some hosts have no pkg-config and some libraries
dnl no .pc file, so the compiler's own search path is the second place to look.
AC_DEFUN([GPUMEM_LIBRARY], [
    PKG_CHECK_MODULES([$1], [$2], [have_$1=yes], [
        have_$1=no
        AC_CHECK_HEADER([$3], [AC_CHECK_LIB([$4], [$5], [have_$1=yes $1_LIBS=-l$4])])
    ])
])
