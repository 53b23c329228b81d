#include "core/share.h"

#include "core/cutter.h"
#include "core/placement.h"
#include "core/staging.h"

enum {
    /* The CPU's pieces are sized to take about this long: less than a GPU has queued. */
    CPU_PIECE_NANOSECONDS = 200000,
    FIRST_CPU_PIECE_BYTES = 4 * BYTES_PER_CORE, /* for each thread */
    SHARE_STEPS = 256,                          /* of the work that is left */
    STATE_RATIO = 32                            /* a helper's state must be this much smaller than the data */
};

/* A processor's share of a sweep. */
typedef struct worker {
    gpucore_station *station; /* NULL for the CPU */
    void *state;
    void *pinned_state; /* where a helper's state is when it is merged */
    size_t done_bytes;
    size_t queued_bytes[STATION_SLOTS - 1]; /* of a GPU's latest pieces, which may yet be waiting */
    size_t pieces;
} worker;

typedef struct crew {
    gpucore_call *call;
    const gpucore_sweep *sweep;
    const gpucore_partial *partial;
    worker workers[MACHINE_MAX_GPUS + 1]; /* the GPUs, then any CPU */
    size_t gpus, count;
} crew;

/* Nothing that the step's context may point to is bound to call->lane. */
static bool is_portable(const gpucore_call *call, const gpucore_partial *partial)
{
    for (const gpucore_block *loan = call->loans; loan; loan = loan->next) {
        const bool outside_step = partial && (loan->memory == partial->state || view_is_given(&loan->home));
        if (loan->kind == GPUCORE_DEVICE && !outside_step)
            return false;
    }
    return true;
}

static gpucore_status give_state(crew *team, worker *helper)
{
    gpucore_call *call = team->call;
    const size_t bytes = team->partial->bytes;
    gpucore_block *block = NULL;
    gpucore_status status =
        gpucore_call_loan(call, call->queue->machine->main, GPUCORE_PINNED, bytes, NULL, &block);
    if (status != GPUCORE_OK)
        return status;
    helper->state = helper->pinned_state = block->memory;
    if (!helper->station) {
        memset(helper->state, 0, bytes);
        return GPUCORE_OK;
    }
    gpucore_lane *lane = helper->station->lane;
    status = gpucore_call_loan(call, lane->processor, GPUCORE_DEVICE, bytes, NULL, &block);
    if (status != GPUCORE_OK)
        return status;
    helper->state = block->memory;
    return lane->backend->memory->clear(lane, helper->state, bytes);
}

static gpucore_status enlist(crew *team, gpucore_station *station, size_t staged_bytes)
{
    gpucore_call *call = team->call;
    worker *added = &team->workers[team->count++];
    *added = (worker){.station = station, .state = team->partial ? team->partial->state : NULL};
    gpucore_status status = station ? gpucore_station_open(call->queue, station) : GPUCORE_OK;
    if (status == GPUCORE_OK && station) {
        station->engaged = true;
        station->lane->capturing = false;
        status = gpucore_staging_reserve(call, station, staged_bytes, STATION_SLOTS);
    }
    if (status == GPUCORE_OK && team->partial && station != call->station)
        status = give_state(team, added);
    return status;
}

/* A GPU that has room, else the CPU, else the GPU whose turn it is. */
static gpucore_status next_worker(crew *team, size_t *turn, worker **chosen)
{
    for (size_t i = 0; i < team->gpus; i++) {
        const size_t candidate = (*turn + i) % team->gpus;
        bool room = false;
        const gpucore_status status = gpucore_staging_has_room(team->workers[candidate].station, &room);
        if (status != GPUCORE_OK || room) {
            *chosen = &team->workers[candidate];
            *turn = candidate + 1;
            return status;
        }
    }
    *chosen = &team->workers[team->count > team->gpus ? team->gpus : (*turn)++ % team->gpus];
    return GPUCORE_OK;
}

/* All of the call's input was counted for the GPU. */
static void recount(const crew *team, const gpucore_piece *piece)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < team->sweep->count; i++) {
        const gpucore_view *whole = &team->sweep->operands[i].view;
        const bool repeats =
            (piece->row && !whole->row_stride_bytes) || (piece->col && !whole->col_stride_bytes);
        if (view_is_given(whole) && team->sweep->operands[i].access == ACCESS_READ && !repeats)
            bytes += view_distinct_bytes(&piece->operands[i].view);
    }
    seat_count(team->call->seat, CPU_BYTES, bytes);
    seat_count(team->call->seat, GPU_BYTES, -bytes);
}

static gpucore_status run_on_cpu(const crew *team, gpucore_piece *piece, gpucore_operand *windows,
                                 size_t *next_bytes)
{
    for (size_t i = 0; i < team->sweep->count; i++)
        windows[i].in_reach = true;
    piece->lane = team->call->seat->cpu;
    recount(team, piece);
    const uint64_t start = gpucore_nanoseconds();
    const gpucore_status status = team->sweep->step(team->sweep->context, piece);
    const uint64_t took = gpucore_nanoseconds() - start;
    if (took < CPU_PIECE_NANOSECONDS)
        *next_bytes += min_size(*next_bytes / 2, gpucore_call_piece_bytes(team->call));
    else if (took > 2 * (uint64_t)CPU_PIECE_NANOSECONDS)
        *next_bytes = max_size(*next_bytes / 2, BYTES_PER_CORE);
    return status;
}

static size_t backlog(const worker *member)
{
    size_t bytes = 0;
    for (size_t i = 0; i < STATION_SLOTS - 1; i++)
        bytes += member->queued_bytes[i];
    return bytes;
}

/* How much more `taker` should get for all to finish together, if each keeps its pace. All count as having
 * done `head_start` more, which makes them equals at first. */
static size_t due_bytes(const crew *team, const worker *taker, size_t undealt_bytes, size_t head_start)
{
    size_t done = 0, left = undealt_bytes;
    for (size_t i = 0; i < team->count; i++) {
        done += head_start + team->workers[i].done_bytes;
        left += backlog(&team->workers[i]);
    }
    const size_t share = left / SHARE_STEPS * ((head_start + taker->done_bytes) * SHARE_STEPS / done);
    return share - min_size(share, backlog(taker));
}

static void credit(worker *taker, size_t bytes)
{
    size_t *const oldest = &taker->queued_bytes[taker->pieces++ % (STATION_SLOTS - 1)];
    taker->done_bytes += taker->station ? *oldest : bytes;
    *oldest = taker->station ? bytes : 0;
}

static gpucore_status deal(crew *team, gpucore_cutter *cut, size_t gpu_bytes)
{
    size_t cpu_bytes = team->call->queue->machine->threads * (size_t)FIRST_CPU_PIECE_BYTES;
    size_t turn = 0;
    gpucore_status status = GPUCORE_OK;
    while (status == GPUCORE_OK && cut->row < cut->rows) {
        worker *taker = NULL;
        status = next_worker(team, &turn, &taker);
        if (status != GPUCORE_OK)
            break;
        const size_t undealt = gpucore_bytes_to_cut(cut);
        /* A GPU takes its due by halves, since the rest can still go to the CPU if it falls behind. */
        const size_t due = due_bytes(team, taker, undealt, gpu_bytes) / (taker->station ? 2 : 1);
        const size_t bytes = min_size(taker->station ? gpu_bytes : cpu_bytes, max_size(due, gpu_bytes / 8));
        gpucore_operand windows[CALL_MAX_OPERANDS];
        gpucore_piece piece = gpucore_cut_piece(cut, team->sweep->operands, bytes, windows);
        piece.state = taker->state;
        credit(taker, undealt - gpucore_bytes_to_cut(cut));
        team->call->lane->has_worked |= taker->station != team->call->station;
        status = taker->station ? gpucore_stage(team->call, taker->station, piece, team->sweep->count,
                                                team->sweep->step, team->sweep->context)
                                : run_on_cpu(team, &piece, windows, &cpu_bytes);
    }
    return status;
}

/* After this the helper's work is done, so that what call->lane does next may depend on it. */
static gpucore_status dismiss(const crew *team, const worker *helper)
{
    gpucore_status status = GPUCORE_OK;
    if (helper->station) {
        gpucore_lane *lane = helper->station->lane;
        if (team->partial)
            status = lane->backend->memory->transfer(lane, helper->pinned_state, helper->state,
                                                     team->partial->bytes);
        status = gpucore_staging_drain(team->call, helper->station, status);
        if (status == GPUCORE_OK)
            status = lane_wait(lane);
    }
    if (status != GPUCORE_OK || !team->partial)
        return status;
    return team->partial->merge(team->sweep->context, team->call->lane, team->partial->state,
                                helper->pinned_state);
}

static gpucore_status assemble(crew *team, size_t bytes)
{
    gpucore_call *call = team->call;
    gpucore_status status = gpucore_staging_drain(call, call->station, gpucore_catch_up(call));
    if (status == GPUCORE_OK)
        status = lane_wait(call->lane);
    const bool staged = gpucore_start_cutting(team->sweep, team->sweep->operands, false).element_bytes != 0;
    for (size_t i = 0; i < team->gpus && status == GPUCORE_OK; i++)
        status = enlist(team, &call->seat->stations[i], staged ? bytes : 0);
    if (status == GPUCORE_OK && call->cpu_helps)
        status = enlist(team, NULL, 0);
    return status;
}

gpucore_status gpucore_share(gpucore_call *call, const gpucore_sweep *sweep, const gpucore_partial *partial,
                             bool *taken)
{
    gpucore_cutter cut = gpucore_start_cutting(sweep, sweep->operands, true);
    const size_t total = gpucore_bytes_to_cut(&cut);
    *taken = false;
    if (sweep->ordered || total <= SHARED_PIECES * gpucore_call_piece_bytes(call) ||
        (partial && total / STATE_RATIO < partial->bytes) || !is_portable(call, partial))
        return GPUCORE_OK;

    crew team = {.call = call, .sweep = sweep, .partial = partial, .gpus = call->queue->machine->gpu_count};
    const size_t bytes = gpucore_choose_piece_bytes(call, total, team.gpus);
    gpucore_status status = assemble(&team, bytes);
    /* call->lane may manage alone without that memory, or while a capture bars the host from waiting. */
    if (status == GPUCORE_ERROR_NO_MEMORY || status == GPUCORE_ERROR_UNSUPPORTED)
        return GPUCORE_OK;
    *taken = true;
    if (status == GPUCORE_OK)
        status = deal(&team, &cut, bytes);
    for (size_t i = 0; i < team.count && status == GPUCORE_OK; i++) {
        if (team.workers[i].station != call->station)
            status = dismiss(&team, &team.workers[i]);
    }
    return status;
}
