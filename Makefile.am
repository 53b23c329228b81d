ACLOCAL_AMFLAGS = -I m4
ARFLAGS = cr

# Each fragment under mk/ appends to these lists.

# Library sources for every build, and every private header.
library_sources =
# C sources of the CUDA backend.
cuda_sources =
# C sources compiled once an instruction set, with GPUCORE_ISA set to its name.
isa_sources =
# src/cuda/kernels/NAME.cu, each embedded as gpucore_fatbin_NAME.
cuda_kernels =
# Headers that the .cu files alone include.
cuda_headers =
# tests/test_NAME, from tests/test_NAME.c. With CUDA each is also linked as tests/test_NAME_sim.
test_programs =
# Scripts and other programs that `make check` runs.
extra_tests =
# What tests/test_NAME_sim links in place of the CUDA runtime and the fatbins.
simulator_libs =
# bench/NAME, from bench/NAME.c.
bench_programs =
# bench/NAME_peers.cu, each linked into bench/NAME.
bench_peers =
# examples/NAME, from examples/NAME.c.
example_programs =
# Pages of the manual.
manual_pages =

lib_LTLIBRARIES = libgpucore.la
include_HEADERS = include/gpucore.h
pkgconfig_DATA =
bin_PROGRAMS =
noinst_LTLIBRARIES =
noinst_PROGRAMS = $(example_programs)
check_LTLIBRARIES =
check_PROGRAMS =
EXTRA_LTLIBRARIES =
EXTRA_PROGRAMS = $(bench_programs)
dist_doc_DATA = $(manual_pages)
dist_man_MANS =
EXTRA_DIST = mk/rules.mk $(cuda_kernels) $(cuda_headers)
CLEANFILES =

AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -I$(srcdir)/include -I$(srcdir)/src $(CUDA_CPPFLAGS)
AM_CFLAGS = -std=c11 -O2 $(WARNINGS) $(program_cflags)
AM_CXXFLAGS = -std=c++17 -O2 $(WARNINGS)
# mk/rules.mk sets program_cflags and program_libs for each kind of program.
LDADD = $(program_libs)

include mk/library.am
include mk/runtime.am
include mk/map.am
include mk/reduce.am
include mk/reduce_cpu.am
include mk/histogram.am
include mk/scan.am
include mk/sort.am
include mk/filter.am
include mk/accumulate.am
include mk/differential.am
include mk/sim.am
include mk/tests.am
include mk/bench.am
include mk/packaging.am

# Automake leaves this form of include to make.
-include $(srcdir)/mk/rules.mk
