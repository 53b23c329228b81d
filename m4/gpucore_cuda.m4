# GPUCORE_CUDA
#
# Adds --with-cuda, --with-cuda-arch and --with-cccl. Sets NVCC, NVCC_TARGETS, CUDA_CPPFLAGS, CUDA_LIBS,
# CCCL_CPPFLAGS, the conditional HAVE_CUDA and cuda_summary. Each step runs while cuda_problem is empty.
AC_DEFUN([GPUCORE_CUDA], [
AC_ARG_WITH([cuda],
    [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@], [require the CUDA toolkit, in DIR @<:@used if found@:>@])],
    [], [with_cuda=auto])
AC_ARG_WITH([cuda-arch],
    [AS_HELP_STRING([--with-cuda-arch=LIST], [compute capabilities, as in 80,90 @<:@each major one@:>@])])
AC_ARG_WITH([cccl],
    [AS_HELP_STRING([--with-cccl=DIR], [benchmark beside the CUB and Thrust in DIR/cub and DIR/thrust])])
AC_ARG_VAR([NVCC], [CUDA compiler])
AC_ARG_VAR([NVCCFLAGS], [CUDA compiler flags])

cuda_problem=
AS_IF([test "$with_cuda" = no], [cuda_problem=--without-cuda], [_GPUCORE_CUDA_TOOLKIT])
AS_IF([test -z "$cuda_problem"], [_GPUCORE_CUDA_RUNTIME])
AS_IF([test -z "$cuda_problem"], [_GPUCORE_CUDA_TARGETS])
AS_IF([test -z "$cuda_problem"],
      [AC_DEFINE([GPUCORE_HAVE_CUDA], [1], [Define to build the CUDA backend.])
       cuda_summary="yes ($cuda_root; compute capabilities $cuda_architectures)"],
      [test "$with_cuda" = auto || test "$with_cuda" = no],
      [CUDA_CPPFLAGS= CUDA_LIBS= cuda_summary="no ($cuda_problem)"],
      [AC_MSG_ERROR([--with-cuda was given, but $cuda_problem])])

AS_IF([test -n "$with_cccl" && test "$with_cccl" != no],
      [test -f "$with_cccl/cub/cub.cuh" || AC_MSG_ERROR([--with-cccl: there is no $with_cccl/cub/cub.cuh])
       CCCL_CPPFLAGS="-I$with_cccl"])

AC_SUBST([NVCC_TARGETS])
AC_SUBST([CUDA_CPPFLAGS])
AC_SUBST([CUDA_LIBS])
AC_SUBST([CCCL_CPPFLAGS])
AM_CONDITIONAL([HAVE_CUDA], [test -z "$cuda_problem"])
])

# Finds nvcc and the folder that it belongs to.
AC_DEFUN([_GPUCORE_CUDA_TOOLKIT], [
AS_CASE([$with_cuda],
        [auto|yes], [cuda_root= cuda_path="${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin:/opt/cuda/bin"],
        [cuda_root=$with_cuda cuda_path=$with_cuda/bin])
AC_PATH_PROG([NVCC], [nvcc], [], [$cuda_path])
AS_IF([test -z "$NVCC"], [cuda_problem="nvcc was not found${cuda_root:+ in $cuda_root/bin}"],
      [test -z "$cuda_root"], [cuda_root=$(dirname "$(dirname "$(readlink -f "$(command -v $NVCC)")")")])
])

# Finds the static runtime, which must offer cudaLibraryLoadData (12.8) and link from plain C.
AC_DEFUN([_GPUCORE_CUDA_RUNTIME], [
CUDA_CPPFLAGS= CUDA_LIBS="-lcudart_static -ldl -lrt -lpthread"
for folder in "$cuda_root/targets/$host_cpu-linux" "$cuda_root/targets/sbsa-linux" "$cuda_root"; do
    test -f "$folder/include/cuda_runtime_api.h" && test "$folder" != /usr || continue
    CUDA_CPPFLAGS="-isystem $folder/include"
    AS_IF([test -d "$folder/lib64"], [CUDA_LIBS="-L$folder/lib64 $CUDA_LIBS"], [CUDA_LIBS="-L$folder/lib $CUDA_LIBS"])
    break
done
AC_MSG_CHECKING([for a static CUDA runtime of 12.8 or later])
saved_CPPFLAGS=$CPPFLAGS saved_LIBS=$LIBS
CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS" LIBS="$CUDA_LIBS $LIBS"
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <cuda_runtime_api.h>]],
                                [[cudaLibrary_t library = 0; return (int)cudaLibraryUnload(library);]])],
               [AC_MSG_RESULT([yes])],
               [AC_MSG_RESULT([no])
                cuda_problem="no static CUDA runtime of 12.8 or later links from $cuda_root"])
CPPFLAGS=$saved_CPPFLAGS LIBS=$saved_LIBS
])

# Chooses machine code for each architecture and PTX for the oldest, and compiles a kernel for them.
AC_DEFUN([_GPUCORE_CUDA_TARGETS], [
AS_IF([test -n "$with_cuda_arch"],
      [cuda_architectures=$(echo "$with_cuda_arch" | sed 's/sm_//g; s/\.//g' | tr ', ' '\n\n' | sort -nu | xargs)],
      [# Code for X.0 runs on every X.y. 11.0 exists in Arm systems alone.
       cuda_architectures=$($NVCC --list-gpu-code | sed 's/sm_//' | sort -n |
           awk -v cpu="$host_cpu" '{ n = $[]0 + 0 }
               n == 75 || (n > 75 && n % 10 == 0 && (n != 110 || cpu == "aarch64"))' | xargs)])
NVCC_TARGETS=
for architecture in $cuda_architectures; do
    AS_IF([test -z "$NVCC_TARGETS"], [NVCC_TARGETS="-gencode arch=compute_$architecture,code=compute_$architecture"])
    # The kernels treat 10.0 as 9.0, so one run of the compiler's front end serves both.
    AS_CASE(["$architecture $NVCC_TARGETS"], ["100 "*compute_90*], [front_end=90], [front_end=$architecture])
    NVCC_TARGETS="$NVCC_TARGETS -gencode arch=compute_$front_end,code=sm_$architecture"
done
AC_MSG_CHECKING([whether nvcc compiles a kernel for $cuda_architectures])
echo 'extern "C" __global__ void kernel(int *x) { *x = 1; }' >conftest.cu
AS_IF([$NVCC $NVCC_TARGETS $NVCCFLAGS -fatbin -o conftest.fatbin conftest.cu >&AS_MESSAGE_LOG_FD 2>&1],
      [AC_MSG_RESULT([yes])],
      [AC_MSG_RESULT([no])
       cuda_problem="nvcc cannot compile a kernel for $cuda_architectures; see config.log"])
rm -f conftest.cu conftest.fatbin
])
