# shellcheck shell=sh
# Sourced by scripts that start MPI. Keeps Open MPI on this machine's loopback interface, and lets it start more
# ranks than there are cores, as any user.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1
export OMPI_MCA_plm=isolated OMPI_MCA_ess_singleton_isolated=1
export OMPI_MCA_pml=ob1 OMPI_MCA_osc=pt2pt OMPI_MCA_btl=self,tcp
export OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo

# on_ranks COUNT COMMAND...: a hang counts as a failure.
on_ranks() {
    timeout 120 "${MPIRUN:?}" -n "$@"
}
