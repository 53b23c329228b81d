AC_PREREQ([2.69])
AC_INIT([libgpucore], [0.1.0])
AC_CONFIG_SRCDIR([mk/rules.mk])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AC_CANONICAL_HOST
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

# Autoconf's default of -g -O2 would override the -O3 in Makefile.am, and leave the kernels scalar.
: ${CFLAGS=""} ${CXXFLAGS=""}
AC_PROG_CC
AC_PROG_CXX
LT_INIT([disable-shared pic-only])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AC_SUBST([WARNINGS], ["-Wall -Wextra -Wconversion"])
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])

# GCC pads the targets of jumps, which adds 2% to the size of the kernels. Clang does not know the flag.
AC_MSG_CHECKING([whether $CC takes -fno-align-jumps])
saved_CFLAGS=$CFLAGS CFLAGS="$CFLAGS -Werror -fno-align-jumps"
AC_COMPILE_IFELSE([AC_LANG_SOURCE([extern int unused;])],
                  [AC_MSG_RESULT([yes])
                   AC_SUBST([COMPACT_CFLAGS], [-fno-align-jumps])],
                  [AC_MSG_RESULT([no])])
CFLAGS=$saved_CFLAGS

AC_SUBST([SYSTEM_LIBS], [-lm])
AC_ARG_ENABLE([threads], [AS_HELP_STRING([--disable-threads], [compute on the calling thread alone])],
              [], [enable_threads=yes])
AS_IF([test "$enable_threads" = yes],
      [AC_DEFINE([GPUCORE_HAVE_THREADS], [1], [Define to use a pool of POSIX threads.])
       SYSTEM_LIBS="$SYSTEM_LIBS -pthread"
       threads_summary=yes],
      [threads_summary="no (--disable-threads)"])
AM_CONDITIONAL([HAVE_THREADS], [test "$enable_threads" = yes])

AS_CASE([$host_cpu],
        [x86_64], [instruction_sets="scalar, AVX2, AVX-512"],
        [aarch64], [instruction_sets="scalar, NEON"],
        [instruction_sets="scalar (no vector kernels for $host_cpu)"])
AM_CONDITIONAL([X86_64], [test "$host_cpu" = x86_64])
AM_CONDITIONAL([AARCH64], [test "$host_cpu" = aarch64])

GPUCORE_CUDA
GPUCORE_OPTIONAL([mpi], [MPI], [mpi-c ompi-c mpich], [the MPI library, gpucore_mpi.h])
GPUCORE_OPTIONAL([opengl], [OPENGL], [opengl gl], [the OpenGL library, gpucore_gl.h])
GPUCORE_OPTIONAL([egl], [EGL], [egl], [the OpenGL tests and example])
GPUCORE_OPTIONAL([cmocka], [CMOCKA], [cmocka], [the tests])
GPUCORE_OPTIONAL([mpfr], [MPFR], [mpfr], [the tests])
AC_PATH_PROGS([MPIRUN], [mpirun mpiexec])
AC_PATH_PROG([DOXYGEN], [doxygen])
AC_PATH_PROG([PYTHON], [python3])

AS_IF([test "$have_cmocka$have_mpfr" = yesyes], [tests_summary=yes],
      [tests_summary="no (CMocka: $cmocka_summary; MPFR: $mpfr_summary)"])
AM_CONDITIONAL([HAVE_TESTS], [test "$tests_summary" = yes])
AS_IF([test -n "$DOXYGEN"], [doxygen_summary=yes], [doxygen_summary="no (doxygen not found)"])

# A static library hands its dependencies to the program; a shared one keeps them to itself.
AS_IF([test "$enable_shared" = yes],
      [PUBLIC_LIBS= PRIVATE_LIBS="$CUDA_LIBS $SYSTEM_LIBS" LIBRARY_SUFFIX=so],
      [PUBLIC_LIBS="$CUDA_LIBS $SYSTEM_LIBS" PRIVATE_LIBS= LIBRARY_SUFFIX=a])
AC_SUBST([PUBLIC_LIBS])
AC_SUBST([PRIVATE_LIBS])
AC_SUBST([LIBRARY_SUFFIX])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AS_ECHO(["
$PACKAGE_STRING

  Prefix          $prefix
  Libraries       static: $enable_static, shared: $enable_shared
  CPU kernels     $instruction_sets
  Threads         $threads_summary
  CUDA            $cuda_summary
  MPI             $mpi_summary
  OpenGL          $opengl_summary
  Tests           $tests_summary
  OpenGL tests    $egl_summary
  API reference   $doxygen_summary
"])
