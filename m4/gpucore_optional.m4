# GPUCORE_OPTIONAL(name, NAME, MODULES, PURPOSE)
#
# Adds --without-name and looks for the first of the pkg-config MODULES that exists, unless NAME_LIBS is
# given. Sets NAME_CFLAGS, NAME_LIBS, the conditional HAVE_NAME, have_name and name_summary. It is an
# error to ask for a package that is missing.
AC_DEFUN([GPUCORE_OPTIONAL], [
AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [leave out $4])], [], [with_$1=auto])
AC_ARG_VAR([$2_CFLAGS], [compiler flags for $1, in place of pkg-config's])
AC_ARG_VAR([$2_LIBS], [linker flags for $1, in place of pkg-config's])
AS_CASE(["$with_$1"], [yes|no|auto], [],
        [AC_MSG_ERROR([--with-$1 takes no folder; set PKG_CONFIG_PATH, or $2_CFLAGS and $2_LIBS])])
AC_MSG_CHECKING([for $1])
have_$1=no
AS_IF([test "$with_$1" = no], [$1_summary="no (--without-$1)"],
      [test -n "$[$2_LIBS]"], [have_$1=yes $1_summary=yes],
      [$1_summary="no (pkg-config finds none of: $3)"
       for module in $3; do
           PKG_CHECK_EXISTS([$module], [
               # As system headers, their warnings are not ours.
               $2_CFLAGS=`$PKG_CONFIG --cflags $module | sed 's/^-I/-isystem /; s/ -I/ -isystem /g'`
               $2_LIBS=`$PKG_CONFIG --libs $module`
               have_$1=yes $1_summary="yes ($module)"
               break])
       done])
AC_MSG_RESULT([$have_$1])
AS_IF([test "$with_$1$have_$1" = yesno], [AC_MSG_ERROR([--with-$1 was given, but pkg-config finds none of: $3])])
AM_CONDITIONAL([HAVE_$2], [test "$have_$1" = yes])
])
