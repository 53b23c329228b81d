#!/bin/sh
# gpucore-info reports the choice of backend, and fails on a bad setting or option.
set -eu

info=tools/gpucore-info

GPUCORE_BACKEND=CPU GPUCORE_CPU=scalar GPUCORE_THREADS=1 $info >tests/info.out
grep -qx 'Backend: CPU, because GPUCORE_BACKEND asks for the CPU' tests/info.out
grep -qx 'CPU: scalar, 1 thread' tests/info.out

status=0
GPUCORE_BACKEND=abacus $info >tests/info.out 2>&1 || status=$?
test $status = 1
grep -q 'GPUCORE_BACKEND is "abacus"' tests/info.out

status=0
$info --bogus 2>tests/info.out || status=$?
test $status = 2
grep -q '^Usage' tests/info.out
rm tests/info.out
