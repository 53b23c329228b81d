/* Cuts a call's operands into pieces, and deals them to the processors as each has room. */
#include "core/jobs/map.h"
#include "core/placement.h"
#include "core/staging.h"

enum {
    CUT_ELEMENTS = 256, /* cuts at its multiples keep every piece aligned as the first is */
    /* The CPU's pieces are sized to take about this long: less than a GPU has queued. */
    CPU_PIECE_NANOSECONDS = 200000,
    STATE_RATIO = 32 /* a helper's state must be this much smaller than the data */
};

/* ---- Cutting ---- */

typedef struct cutter {
    const gpucore_sweep *sweep;
    size_t rows, cols;
    size_t element_bytes; /* of the operands that count, at one position */
    size_t row, col;      /* where the next piece starts */
} cutter;

static cutter start_cutting(const gpucore_sweep *sweep, const gpucore_operand *operands, bool all_count)
{
    cutter cut = {.sweep = sweep};
    for (size_t i = 0; i < sweep->count; i++) {
        const gpucore_view *view = &operands[i].view;
        if (!view_is_given(view))
            continue;
        cut.rows = view->rows;
        cut.cols = view->cols;
        if ((all_count || !operands[i].in_reach) && !operand_is_scalar_input(&operands[i]))
            cut.element_bytes += type_size(view->type);
    }
    return cut;
}

static size_t bytes_to_cut(const cutter *cut)
{
    return ((cut->rows - cut->row) * cut->cols - cut->col) * cut->element_bytes;
}

static gpucore_piece cut_piece(cutter *cut, const gpucore_operand *operands, size_t bytes,
                               gpucore_operand *windows)
{
    const size_t elements = max_size(bytes / cut->element_bytes, 1);
    size_t rows = 1;
    size_t cols = cut->cols - cut->col;
    if (cut->col == 0 && cols <= elements) {
        rows = elements / cols;
        rows =
            min_size(rows >= CUT_ELEMENTS ? rows / CUT_ELEMENTS * CUT_ELEMENTS : rows, cut->rows - cut->row);
    } else if (cols > elements) {
        const size_t multiple = max_size(cut->sweep->col_multiple, 1);
        const size_t unit = elements / multiple >= CUT_ELEMENTS ? multiple * CUT_ELEMENTS : multiple;
        cols = min_size(cols, max_size(elements / unit, 1) * unit);
    }
    for (size_t i = 0; i < cut->sweep->count; i++) {
        windows[i] = operands[i];
        if (view_is_given(&windows[i].view))
            windows[i].view = view_window(windows[i].view, cut->row, cut->col, rows, cols);
    }
    const gpucore_piece piece = {.operands = windows, .row = cut->row, .col = cut->col};
    cut->col += cols;
    if (cut->col == cut->cols) {
        cut->col = 0;
        cut->row += rows;
    }
    return piece;
}

/* Enough pieces for the steps to overlap, unless that would leave threads idle. */
static size_t choose_piece_bytes(const gpucore_call *call, size_t total, size_t gpus)
{
    const size_t for_threads = max_size(call->queue->machine->threads, 4) * BYTES_PER_CORE;
    const size_t wanted = max_size(total / (gpus * 2 * STATION_SLOTS), for_threads);
    return min_size(min_size(wanted, gpucore_call_piece_bytes(call)), total);
}

/* ---- One GPU ---- */

/* Runs windows in which nothing but input scalars is out of reach, without making a stream wait. */
static gpucore_status run_with_scalars(gpucore_call *call, const gpucore_sweep *sweep, void *state)
{
    gpucore_operand operands[CALL_MAX_OPERANDS];
    gpucore_status status = GPUCORE_OK;
    for (size_t i = 0; i < sweep->count && status == GPUCORE_OK; i++) {
        operands[i] = sweep->operands[i];
        status = gpucore_call_borrow(call, &operands[i]);
    }
    const gpucore_piece piece = {.lane = call->lane, .operands = operands, .state = state};
    return status == GPUCORE_OK ? sweep->step(sweep->context, &piece) : status;
}

static gpucore_status sweep_on_station(gpucore_call *call, const gpucore_sweep *sweep, void *state)
{
    cutter cut = start_cutting(sweep, sweep->operands, false);
    const size_t total = bytes_to_cut(&cut);
    if (total == 0)
        return run_with_scalars(call, sweep, state);
    const size_t bytes = choose_piece_bytes(call, total, 1);
    gpucore_status status = gpucore_call_must_wait(call);
    if (status == GPUCORE_OK)
        status = gpucore_staging_reserve(call, call->station, bytes, bytes == total ? 1 : STATION_SLOTS);
    while (status == GPUCORE_OK && cut.row < cut.rows) {
        gpucore_operand windows[CALL_MAX_OPERANDS];
        gpucore_piece piece = cut_piece(&cut, sweep->operands, bytes, windows);
        piece.state = state;
        status = gpucore_stage(call, call->station, piece, sweep->count, sweep->step, sweep->context);
    }
    return status;
}

gpucore_status gpucore_call_piece(gpucore_call *call, const gpucore_operand *windows, size_t count,
                                  gpucore_piece_step *step, const void *context)
{
    const gpucore_piece piece = {.lane = call->lane, .operands = windows};
    if (!call->station)
        return step(context, &piece);
    size_t bytes = 0;
    bool scalars_alone = true;
    for (size_t i = 0; i < count; i++) {
        if (operand_needs_staging(&windows[i])) {
            bytes += view_distinct_bytes(&windows[i].view);
            scalars_alone &= operand_is_scalar_input(&windows[i]);
        }
    }
    if (bytes == 0 || (scalars_alone && !call->waits))
        return run_with_scalars(
            call, &(gpucore_sweep){.operands = windows, .count = count, .step = step, .context = context},
            NULL);
    const size_t full = gpucore_call_piece_bytes(call);
    gpucore_status status = gpucore_call_must_wait(call);
    if (status == GPUCORE_OK && bytes > full / 4) /* then more are likely to follow */
        status = gpucore_staging_reserve(call, call->station, full, STATION_SLOTS);
    return status == GPUCORE_OK ? gpucore_stage(call, call->station, piece, count, step, context) : status;
}

static gpucore_status copy_piece(const void *context, const gpucore_piece *piece)
{
    (void)context;
    return map_copy_on(piece->lane, &piece->operands[0].view, &piece->operands[1].view);
}

gpucore_status gpucore_call_copy(gpucore_call *call, const gpucore_view *host, const gpucore_view *near,
                                 gpucore_access host_access)
{
    const bool turn = view_is_column_major(host);
    const gpucore_view far = view_distinct(turn ? view_transposed(*host) : *host);
    const gpucore_view close = view_distinct(turn ? view_transposed(*near) : *near);
    const gpucore_operand inward[] = {{close, ACCESS_WRITE, true}, {far, ACCESS_READ, false}};
    const gpucore_operand outward[] = {{far, ACCESS_WRITE, false}, {close, ACCESS_READ, true}};
    const gpucore_sweep sweep = {
        .operands = host_access == ACCESS_READ ? inward : outward, .count = 2, .step = copy_piece};
    return sweep_on_station(call, &sweep, NULL);
}

/* ---- Several processors ---- */

/* A processor's share of a sweep. */
typedef struct worker {
    gpucore_station *station; /* NULL for the CPU */
    void *state;
    void *pinned_state; /* where a helper's state is when it is merged */
} worker;

typedef struct crew {
    gpucore_call *call;
    const gpucore_sweep *sweep;
    const gpucore_partial *partial;
    gpucore_operand operands[CALL_MAX_OPERANDS]; /* as a GPU sees them */
    worker workers[MACHINE_MAX_GPUS + 1];        /* the GPUs, then any CPU */
    size_t gpus, count;
} crew;

/* Nothing that the step's context may point to is bound to call->lane. */
static bool can_share(const gpucore_call *call, const gpucore_sweep *sweep, const gpucore_partial *partial)
{
    if (sweep->ordered || !call->may_share)
        return false;
    for (const gpucore_block *loan = call->loans; loan; loan = loan->next) {
        const bool outside_step = partial && (loan->memory == partial->state || view_is_given(&loan->home));
        if (loan->kind == GPUCORE_DEVICE && !outside_step)
            return false;
    }
    size_t inputs = 0;
    size_t outputs = 0;
    for (size_t i = 0; i < sweep->count; i++) {
        if (view_is_given(&sweep->operands[i].view))
            *(sweep->operands[i].access == ACCESS_READ ? &inputs : &outputs) += 1;
    }
    return inputs >= call->inputs && (partial || outputs >= call->outputs);
}

/* With the CPU in the lead every operand is marked as in reach; a GPU reaches those that are pinned. */
static gpucore_status see_from_gpu(crew *team)
{
    gpucore_processor *gpu = team->call->queue->machine->main;
    for (size_t i = 0; i < team->sweep->count; i++) {
        gpucore_operand *operand = &team->operands[i];
        *operand = team->sweep->operands[i];
        if (team->call->station || !view_is_given(&operand->view))
            continue;
        gpucore_location location;
        const gpucore_status status =
            gpu->backend->memory->locate(gpu, operand->view.data, view_extent(&operand->view), &location);
        if (status != GPUCORE_OK)
            return status;
        operand->in_reach = location.residence >= RESIDENCE_PINNED;
    }
    return GPUCORE_OK;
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
static gpucore_status next_worker(crew *team, size_t *turn, const worker **chosen)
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

/* The call's input was counted for its lane's kind of processor. */
static void recount(const crew *team, const worker *taker, const gpucore_piece *piece)
{
    if (!taker->station == !team->call->station)
        return;
    uint64_t bytes = 0;
    for (size_t i = 0; i < team->sweep->count; i++) {
        const gpucore_view *whole = &team->operands[i].view;
        const bool repeats =
            (piece->row && !whole->row_stride_bytes) || (piece->col && !whole->col_stride_bytes);
        if (view_is_given(whole) && team->operands[i].access == ACCESS_READ && !repeats)
            bytes += view_distinct_bytes(&piece->operands[i].view);
    }
    seat_count(team->call->seat, taker->station ? GPU_BYTES : CPU_BYTES, bytes);
    seat_count(team->call->seat, taker->station ? CPU_BYTES : GPU_BYTES, -bytes);
}

static gpucore_status run_on_cpu(const crew *team, gpucore_piece *piece, gpucore_operand *windows,
                                 size_t *next_bytes)
{
    for (size_t i = 0; i < team->sweep->count; i++)
        windows[i].in_reach = true;
    piece->lane = team->call->seat->cpu;
    const uint64_t start = gpucore_nanoseconds();
    const gpucore_status status = team->sweep->step(team->sweep->context, piece);
    const uint64_t took = gpucore_nanoseconds() - start;
    if (took < CPU_PIECE_NANOSECONDS)
        *next_bytes += min_size(*next_bytes / 2, gpucore_call_piece_bytes(team->call));
    else if (took > 2 * (uint64_t)CPU_PIECE_NANOSECONDS)
        *next_bytes = max_size(*next_bytes / 2, BYTES_PER_CORE);
    return status;
}

static gpucore_status deal(crew *team, cutter *cut, size_t gpu_bytes)
{
    size_t cpu_bytes = team->call->queue->machine->threads * (size_t)BYTES_PER_CORE;
    size_t turn = 0;
    gpucore_status status = GPUCORE_OK;
    while (status == GPUCORE_OK && cut->row < cut->rows) {
        const worker *taker = NULL;
        status = next_worker(team, &turn, &taker);
        if (status != GPUCORE_OK)
            break;
        /* Pieces shrink towards the end, so that all finish together although each GPU has several queued. */
        const size_t tail_bytes = max_size(bytes_to_cut(cut) / (team->count * STATION_SLOTS), gpu_bytes / 8);
        const size_t bytes =
            taker->station ? min_size(gpu_bytes, tail_bytes) : min_size(cpu_bytes, 2 * tail_bytes);
        gpucore_operand windows[CALL_MAX_OPERANDS];
        gpucore_piece piece = cut_piece(cut, team->operands, bytes, windows);
        piece.state = taker->state;
        recount(team, taker, &piece);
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

static gpucore_status share(gpucore_call *call, const gpucore_sweep *sweep, const gpucore_partial *partial,
                            cutter *cut)
{
    crew team = {.call = call, .sweep = sweep, .partial = partial, .gpus = call->queue->machine->gpu_count};
    const size_t bytes = choose_piece_bytes(call, bytes_to_cut(cut), team.gpus);
    call->shared = true;
    gpucore_status status = see_from_gpu(&team);
    if (status == GPUCORE_OK && call->station) {
        status = gpucore_staging_drain(call, call->station, gpucore_catch_up(call));
        if (status == GPUCORE_OK)
            status = lane_wait(call->lane);
    }
    const bool staged = start_cutting(sweep, team.operands, false).element_bytes != 0;
    for (size_t i = 0; i < team.gpus && status == GPUCORE_OK; i++)
        status = enlist(&team, &call->seat->stations[i], staged ? bytes : 0);
    if (status == GPUCORE_OK && (call->cpu_helps || !call->station))
        status = enlist(&team, NULL, 0);
    if (status == GPUCORE_OK)
        status = deal(&team, cut, bytes);
    for (size_t i = 0; i < team.count && status == GPUCORE_OK; i++) {
        if (team.workers[i].station != call->station)
            status = dismiss(&team, &team.workers[i]);
    }
    return status;
}

/* ---- Entries ---- */

__attribute__((noinline)) static gpucore_status
sweep_with_gpus(gpucore_call *call, const gpucore_sweep *sweep, const gpucore_partial *partial)
{
    void *state = partial ? partial->state : NULL;
    if (can_share(call, sweep, partial)) {
        cutter cut = start_cutting(sweep, sweep->operands, true);
        const size_t total = bytes_to_cut(&cut);
        if (total > SHARED_PIECES * gpucore_call_piece_bytes(call) &&
            (!partial || total / STATE_RATIO >= partial->bytes))
            return share(call, sweep, partial, &cut);
    }
    if (call->station)
        return sweep_on_station(call, sweep, state);
    return sweep->step(sweep->context,
                       &(gpucore_piece){.lane = call->lane, .operands = sweep->operands, .state = state});
}

gpucore_status gpucore_call_fold(gpucore_call *call, const gpucore_sweep *sweep,
                                 const gpucore_partial *partial)
{
    if (call->station || call->may_share)
        return sweep_with_gpus(call, sweep, partial);
    const gpucore_piece piece = {
        .lane = call->lane, .operands = sweep->operands, .state = partial ? partial->state : NULL};
    return sweep->step(sweep->context, &piece);
}

gpucore_status gpucore_call_sweep(gpucore_call *call, const gpucore_sweep *sweep)
{
    return gpucore_call_fold(call, sweep, NULL);
}
