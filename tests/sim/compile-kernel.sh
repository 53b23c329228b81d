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
language="-x c++ -std=c++17 -include $kernel/language.h"

# A GPU faults on a misaligned access, and treats a long shift differently from a CPU.
checks='-fsanitize=alignment,shift-exponent -fsanitize-undefined-trap-on-error'
case ${CFLAGS-} in *-fsanitize=*address*) checks="$checks -fsanitize=address" ;; esac
case ${CFLAGS-} in *-fsanitize=*undefined*) checks="$checks -fsanitize=bounds" ;; esac

# GCC would give the static variables of templates a binding that cannot be made local.
if ! $CC -dM -E -x c /dev/null | grep -q __clang__; then language="$language -fno-gnu-unique"; fi

$CC $language -DSIMULATOR_LISTING_KERNELS "$@" -E -P -MD -MP -MF "$object.d" -MT "$object" "$source" -o "$object.ii"
{
    echo "#include \"$source\""
    echo "extern \"C\" const unsigned char ${fatbin}[1] = {};"
    echo '__attribute__((constructor)) static void simulator_register_file() {'
    tr '\n' ' ' <"$object.ii" | tr ';{}' '[\n*]' |
        sed -n 's/.*__launch_bounds__ *(\(.*\)) *\(gpucore_[A-Za-z0-9_]*\) *(.*/simulator_describe('"$fatbin"', "\2", \2, \1);/p'
    echo '}'
} >"$object.cc"
$CC $language -iquote . "$@" -O1 -g1 -w -fPIE -ffp-contract=off -fno-math-errno -fno-strict-aliasing -fwrapv \
    -fno-exceptions -fno-rtti -fno-threadsafe-statics $checks -c "$object.cc" -o "$object.part"
"$($CC -print-prog-name=ld)" -r --force-group-allocation -T "$kernel/shared.ld" "$object.part" -o "$object"
"$($CC -print-prog-name=objcopy)" --keep-global-symbol="$fatbin" "$object"
rm -f "$object.ii" "$object.cc" "$object.part"
