#!/bin/sh
# Compiles a .cu file for the simulator, into an object that stands in for its fatbin and registers its
# kernels when the program starts. Of CFLAGS it takes the sanitizers alone.
# Usage: CC=... CFLAGS=... compile-kernel.sh SOURCE OBJECT [PREPROCESSOR FLAGS]
# shellcheck disable=SC2086 # CC and the flags are lists of words
set -eu
source=$1 object=$2
shift 2
fatbin=gpucore_fatbin_$(basename "$source" .cu)
kernel=$(dirname "$0")/kernel
ld=$($CC -print-prog-name=ld) objcopy=$($CC -print-prog-name=objcopy)
work=$object.work
mkdir -p "$work"
trap 'rm -r "$work"' EXIT

language="-x c++ -std=c++17 -include $kernel/language.h"
# GCC would give the static variables of templates a binding that cannot be made local.
if ! $CC -dM -E -x c /dev/null | grep -q __clang__; then language="$language -fno-gnu-unique"; fi

# A GPU faults on a misaligned access, and treats a long shift differently from a CPU.
checks='-fsanitize=alignment,shift-exponent -fsanitize-undefined-trap-on-error'
case ${CFLAGS-} in *-fsanitize=*address*) checks="$checks -fsanitize=address" ;; esac
case ${CFLAGS-} in *-fsanitize=*undefined*) checks="$checks -fsanitize=bounds" ;; esac

# One line for each kernel: its name and its launch bounds.
$CC $language -DSIMULATOR_LISTING_KERNELS "$@" -E -P -MD -MP -MF "$object.d" -MT "$object" "$source" -o "$work/text"
tr '\n' ' ' <"$work/text" | tr ';{}' '[\n*]' |
    sed -n 's/.*__launch_bounds__ *(\(.*\)) *\(gpucore_[A-Za-z0-9_]*\) *(.*/\2 \1/p' >"$work/list"

{
    echo "#include \"$source\""
    echo "extern \"C\" const unsigned char ${fatbin}[1] = {};"
    while read -r name bounds; do
        echo "extern \"C\" const size_t ${name}_shared_bytes;"
        echo "__attribute__((constructor)) static void register_$name()"
        echo "{ simulator_describe($fatbin, \"$name\", $name, ${name}_shared_bytes, $bounds); }"
    done <"$work/list"
} >"$work/kernels.cc"
$CC $language -iquote . "$@" -O1 -g1 -w -fPIE -ffp-contract=off -fno-math-errno -fno-strict-aliasing -fwrapv \
    -fno-exceptions -fno-rtti -fno-threadsafe-statics -ffunction-sections -fdata-sections $checks \
    -c "$work/kernels.cc" -o "$work/kernels.o"

# A kernel's static shared memory is the zero-initialised data that it reaches. Red zones would inflate it.
"$objcopy" --strip-debug --remove-section='.init_array*' "$work/kernels.o" "$work/bare.o"
while read -r name bounds; do
    "$ld" -r --force-group-allocation --gc-sections -u "$name" -T "$kernel/shared.ld" "$work/bare.o" -o "$work/one.o"
    bytes=$(size -A "$work/one.o" | awk '$1 == ".bss" { print $2 }')
    case $checks in *address*) bytes=0 ;; esac
    echo "const unsigned long ${name}_shared_bytes = ${bytes:-0};"
done <"$work/list" >"$work/sizes.c"
$CC -c "$work/sizes.c" -o "$work/sizes.o"

"$ld" -r --force-group-allocation -T "$kernel/shared.ld" "$work/kernels.o" "$work/sizes.o" -o "$work/both.o"
"$objcopy" --keep-global-symbol="$fatbin" "$work/both.o" "$object"
