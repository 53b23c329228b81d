# The rules that need GNU make, which Automake does not read.

# Exactness rests on each operation being the one that is written, so these follow the user's flags.
# Clang warns if -fno-fast-math is what ends contraction, and may turn it on again: hence twice.
exact_flags = -ffp-contract=off -fno-fast-math -ffp-contract=off -fno-math-errno
override CFLAGS += $(exact_flags)
override CXXFLAGS += $(exact_flags)

# These layers have no loops over the data, and are an eighth smaller so.
src/api/%.lo src/core/%.lo: library_cflags += -O2

# Peeling and unswitching buy nothing in these, and would add a quarter.
%reduce_across.lo %reduce_few.lo %reduce_tally_across.lo %reduce_tally_bundles.lo: library_cflags += -O2

# ---- CUDA kernels ----

nvcc = $(NVCC) -std=c++17 $(NVCC_TARGETS) -I$(srcdir)/include -I$(srcdir)/src -MMD -MP -MF $@.d $(NVCCFLAGS)
nvcc_werror = $(if $(filter -Werror,$(WARNINGS)),-Werror all-warnings)
say = $(if $(AM_V_at),@printf '  %-8s %s\n' $(1) $@;)

%.fatbin: %.cu
	@$(MKDIR_P) $(@D)
	$(call say,NVCC)$(nvcc) $(nvcc_werror) -fmad=false -ftz=false -prec-div=true -prec-sqrt=true \
	    -Xfatbin -compress-all --compress-mode=size -fatbin -o $@ $<

%.fatbin.lo: %.fatbin src/cuda/kernels/embed.S
	$(call say,EMBED)$(LIBTOOL) $(AM_V_lt) --tag=CC --mode=compile $(CC) $(CFLAGS) \
	    -DSYMBOL=gpucore_fatbin_$(*F) -DFATBIN='"$<"' -c -o $@ $(word 2,$^)

.SECONDARY: $(cuda_kernels:.cu=.fatbin)
-include $(wildcard $(cuda_kernels:.cu=.fatbin.d) $(bench_cuda_sources:.cu=.o.d))

# ---- The same kernels for the simulator ----

%.sim.o: %.cu tests/sim/compile-kernel.sh tests/sim/kernel/shared.ld
	@$(MKDIR_P) $(@D)
	$(call say,SIM)CC='$(CC)' CFLAGS='$(CFLAGS)' $(SHELL) $(word 2,$^) $< $@ -I$(srcdir)/include -I$(srcdir)/src

tests/sim/libkernels.a: $(simulated_kernels)
	$(call say,AR)rm -f $@ && $(AR) crs $@ $^

# The sanitizers cannot follow the scheduler from one stack to another, nor over red zones.
tests/sim/runtime/block.lo tests/sim/runtime/grid.lo: override CFLAGS += -O2 -fno-sanitize=all
-include $(wildcard $(simulated_kernels:=.d))

# ---- Programs ----

# Tools and examples link the library as a user does.
program_libs = libgpucore.la
$(bin_PROGRAMS) $(noinst_PROGRAMS): libgpucore.la

examples/%.o: examples/%.cu include/gpucore.h
	@$(MKDIR_P) $(@D)
	$(call say,NVCC)$(nvcc) $(nvcc_werror) -O2 -c -o $@ $<

# Tests and benchmarks link its parts, which leaves its private functions within their reach.
library_parts = $(host_parts) $(device_parts)

test_libs = $(CMOCKA_LIBS) $(MPFR_LIBS) $(SYSTEM_LIBS) -pthread
tests/%: program_cflags = -I$(srcdir)/tests $(CMOCKA_CFLAGS) $(MPFR_CFLAGS)
tests/%: program_libs = tests/libsupport.la $(library_parts) $(CUDA_LIBS) $(test_libs)
$(check_PROGRAMS): tests/libsupport.la $(library_parts)

define simulated_test
$(1)_sim: $$($(subst /,_,$(1))_OBJECTS) tests/libsupport.la $$(host_parts) $$(filter-out -%,$$(simulator_libs))
	$$(call say,CXXLD)$$(LIBTOOL) $$(AM_V_lt) --tag=CXX --mode=link $$(CXX) $$(CXXFLAGS) $$(LDFLAGS) \
	    $$($(subst /,_,$(1))_LDFLAGS) -o $$@ $$(filter %.o,$$^) tests/libsupport.la $$(host_parts) \
	    $$(simulator_libs) $$(test_libs)
endef
$(foreach test,$(simulated_tests:_sim=),$(eval $(call simulated_test,$(test))))

device_harness = $(if $(device_parts),bench/support/device.o)
peer_objects = $(if $(device_parts),$(bench_peers:.cu=.o))
bench/%: program_cflags = -O3 -I$(srcdir)/bench
bench/%: program_libs = $(filter $@_peers.o,$(peer_objects)) $(device_harness) bench/libharness.la \
    $(library_parts) $(CUDA_LIBS) $(SYSTEM_LIBS) -ldl -pthread $(if $(device_parts),-lstdc++)
$(bench_programs): $(device_harness) bench/libharness.la $(library_parts)
$(peer_objects:_peers.o=): %: %_peers.o

bench/%.o: bench/%.cu
	@$(MKDIR_P) $(@D)
	$(call say,NVCC)$(nvcc) $(CCCL_CPPFLAGS) -I$(srcdir)/bench -O2 --extended-lambda -c -o $@ $<

# ---- Files filled in from configure's results ----

packaging/%: packaging/%.in config.status
	$(call say,GEN)./config.status --quiet --file=$@
