/* The collective of api/ranks.h, on MPI. */
#include <gpucore_mpi.h>

#include "api/ranks.h"

typedef struct transport {
    MPI_Comm communicator;
    char failure[MPI_MAX_ERROR_STRING];
} transport;

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature.
static void merge_cells(void *from_cells, void *into_cells, int *count, MPI_Datatype *cell)
{
    int bytes = 0;
    MPI_Type_size(*cell, &bytes);
    const size_t words = (size_t)bytes / sizeof(uint64_t);
    const uint64_t *from = from_cells;
    uint64_t *into = into_cells;
    for (int i = 0; i < *count; i++, from += words, into += words) {
        const uint64_t min = into[RANKS_MIN_WORD];
        const uint64_t max = into[RANKS_MAX_WORD];
        for (size_t word = 0; word < words; word++)
            into[word] += from[word];
        into[RANKS_MIN_WORD] = min > from[RANKS_MIN_WORD] ? min : from[RANKS_MIN_WORD];
        into[RANKS_MAX_WORD] = max > from[RANKS_MAX_WORD] ? max : from[RANKS_MAX_WORD];
    }
}

/* MPI may cut a message between any two elements, so each element is a whole cell. */
static int reduce_with_extremes(const ranks_message *message, MPI_Comm communicator)
{
    MPI_Datatype cell;
    MPI_Op merge;
    int error = MPI_Type_contiguous((int)message->cell_words, MPI_UINT64_T, &cell);
    if (error != MPI_SUCCESS)
        return error;
    error = MPI_Type_commit(&cell);
    if (error == MPI_SUCCESS)
        error = MPI_Op_create(merge_cells, 1, &merge);
    if (error == MPI_SUCCESS) {
        error = MPI_Allreduce(MPI_IN_PLACE, message->words, (int)message->cells, cell, merge, communicator);
        MPI_Op_free(&merge);
    }
    MPI_Type_free(&cell);
    return error;
}

/* Each of these would make MPI abort the program. */
static const char *misuse(MPI_Comm communicator)
{
    int started = 0;
    int ended = 0;
    int joins_two_groups = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (!started || ended)
        return ended ? "MPI has been finalised" : "MPI has not been initialised";
    if (communicator == MPI_COMM_NULL)
        return "communicator is MPI_COMM_NULL";
    MPI_Comm_test_inter(communicator, &joins_two_groups);
    return joins_two_groups ? "communicator is an intercommunicator" : NULL;
}

static const char *all_reduce(void *context, const ranks_message *message)
{
    transport *over = context;
    const char *refusal = misuse(over->communicator);
    if (refusal)
        return refusal;
    const int error = message->has_extremes ? reduce_with_extremes(message, over->communicator)
                                            : MPI_Allreduce(MPI_IN_PLACE, message->words,
                                                            (int)(message->cells * message->cell_words),
                                                            MPI_UINT64_T, MPI_SUM, over->communicator);
    if (error == MPI_SUCCESS)
        return NULL;
    int length;
    return MPI_Error_string(error, over->failure, &length) == MPI_SUCCESS ? over->failure : "MPI failed";
}

gpucore_status gpucore_mpi_merge(gpucore_accumulator *accumulator, MPI_Comm communicator)
{
    transport over;
    over.communicator = communicator;
    return gpucore_merge_over_ranks(__func__, accumulator, all_reduce, &over);
}
