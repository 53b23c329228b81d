/**
 * @file gpucore_mpi.h
 * Accumulators merged over an MPI communicator. Link with `pkg-config --libs gpucore-mpi`.
 */
#ifndef GPUCORE_MPI_H
#define GPUCORE_MPI_H

#include <gpucore.h>
#include <mpi.h>

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif
#ifdef __cplusplus
extern "C" {
#endif

/**
 * Replaces the accumulator of every rank by the merge of them all, in at most two collectives.
 *
 * Every rank of the intracommunicator must call it. If the accumulators were not made alike, or some rank
 * cannot take part, all ranks get an error and no accumulator changes.
 */
gpucore_status gpucore_mpi_merge(gpucore_accumulator *accumulator, MPI_Comm communicator);

#ifdef __cplusplus
}
#endif
#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#endif
