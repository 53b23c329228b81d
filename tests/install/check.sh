#!/bin/sh
# Installs into a staging folder, builds and runs a user's program against it, and uninstalls.
# `make check` runs it in the build folder, and sets the variables.
# shellcheck disable=SC2086,SC2154 # flags are lists of words; the environment holds the rest
set -eux

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/root
user=$srcdir/tests/install

fail() {
    echo "$*" >&2
    exit 1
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

flags=$(PKG_CONFIG_PATH=$root$pkgconfigdir $PKG_CONFIG --define-variable=libdir="$root$libdir" \
    --define-variable=includedir="$root$includedir" --cflags --libs gpucore)
$CC -std=c11 -Wall -Wextra -Wpedantic -Werror $CFLAGS $LDFLAGS -o "$stage/user_c" "$user/user.c" $flags
$CXX -std=c++17 -Wall -Wextra -Wpedantic -Werror $CXXFLAGS $LDFLAGS -o "$stage/user_cpp" -x c++ "$user/user.c" $flags
"$stage/user_c"
"$stage/user_cpp"
if readelf -d "$stage/user_c" | grep -E 'libstdc\+\+|libcuda'; then
    fail "a C program needs the libraries above"
fi

if [ -f "$root$includedir/gpucore_mpi.h" ]; then
    flags=$(PKG_CONFIG_PATH=$root$pkgconfigdir $PKG_CONFIG --define-variable=libdir="$root$libdir" \
        --define-variable=includedir="$root$includedir" --cflags --libs gpucore-mpi)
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
