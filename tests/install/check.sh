#!/bin/sh
# Installs into a staging folder, builds and runs a user's program against it, and uninstalls.
# `make check` runs it in the build folder, and sets the variables.
# shellcheck disable=SC2046,SC2086,SC2154 # flags are lists of words; the environment holds the rest
set -eux

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/root
user=$srcdir/tests/install

fail() {
    echo "$*" >&2
    exit 1
}

installed_flags() {
    PKG_CONFIG_PATH=$root$pkgconfigdir $PKG_CONFIG --define-variable=libdir="$root$libdir" \
        --define-variable=includedir="$root$includedir" --cflags --libs "$@"
}

$MAKE install DESTDIR="$root"

# Names with two underscores are the compiler's own.
strays=$($NM -g --defined-only "$root$libdir"/libgpucore*.a | awk 'NF == 3 && $3 !~ /^(gpucore_|__)/')
[ -z "$strays" ] || fail "global symbols without the prefix: $strays"
if [ -f "$root$libdir/libgpucore.so" ]; then
    for symbol in $($NM -D --defined-only "$root$libdir/libgpucore.so" | awk '$3 !~ /^__/ { print $3 }'); do
        # These three are for the MPI and OpenGL libraries.
        case $symbol in gpucore_merge_over_ranks | gpucore_fail | gpucore_prefix_error) continue ;; esac
        grep -qw "$symbol" "$root$includedir/gpucore.h" || fail "$symbol is exported but not public"
    done
    export LD_LIBRARY_PATH="$root$libdir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
fi

flags=$(installed_flags gpucore)
$CC -std=c11 -Wall -Wextra -Wpedantic -Werror $CFLAGS $LDFLAGS -o "$stage/user_c" "$user/user.c" $flags
$CXX -std=c++17 -Wall -Wextra -Wpedantic -Werror $CXXFLAGS $LDFLAGS -o "$stage/user_cpp" -x c++ "$user/user.c" $flags
"$stage/user_c"
"$stage/user_cpp"
if readelf -d "$stage/user_c" | grep -E 'libstdc\+\+|libcuda'; then
    fail "a C program needs the libraries above"
fi

if [ -n "${GPUCORE_TEST_FOOTPRINT-}" ]; then
    $CC $CFLAGS $LDFLAGS -s -o "$stage/whole" "$user/user.c" -Wl,--whole-archive "$root$libdir/libgpucore.a" \
        -Wl,--no-whole-archive $(installed_flags --static gpucore)
    bytes=$(wc -c <"$stage/whole")
    [ "$bytes" -lt "$GPUCORE_TEST_FOOTPRINT" ] || fail "a program with the whole library takes $bytes bytes"
fi

if [ -n "${GPUCORE_TEST_OTHER_CUDA-}" ]; then
    other=$(echo "$GPUCORE_TEST_OTHER_CUDA"/targets/*-linux)
    $CC $CFLAGS -fPIC -isystem "$other/include" -c -o "$stage/own.o" "$user/own_runtime.c"
    $CC $LDFLAGS -shared -o "$stage/libown.so" "$stage/own.o" "$other/lib/libcudart_static.a" -Wl,--exclude-libs,ALL
    $CC $CFLAGS $LDFLAGS -o "$stage/private" "$user/two_runtimes.c" "$stage/libown.so" $flags
    $CC $CFLAGS $LDFLAGS -o "$stage/linked" "$user/two_runtimes.c" "$stage/own.o" "$other/lib/libcudart.so" \
        -Wl,-rpath,"$other/lib" $flags
    "$stage/private" private
    # The shared libgpucore keeps its runtime to itself.
    if [ -f "$root$libdir/libgpucore.so" ]; then "$stage/linked" private; else "$stage/linked"; fi
else
    echo "skipped: a second CUDA runtime, for want of GPUCORE_TEST_OTHER_CUDA"
fi

if [ -f "$root$includedir/gpucore_mpi.h" ]; then
    flags=$(installed_flags gpucore-mpi)
    $CC -std=c11 $CFLAGS $LDFLAGS -o "$stage/user_mpi" "$srcdir/bench/mpi_merge.c" $flags
fi

if command -v cmake; then
    cmake -S "$user" -B "$stage/cmake" -Dgpucore_DIR="$root$libdir/cmake/gpucore"
    cmake --build "$stage/cmake"
    "$stage/cmake/user_c"
    "$stage/cmake/user_cpp"
else
    echo "skipped: find_package, for want of cmake"
fi

$MAKE uninstall DESTDIR="$root"
left=$(find "$root" ! -type d)
[ -z "$left" ] || fail "uninstall left: $left"
