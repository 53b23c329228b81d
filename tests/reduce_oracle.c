#include "reduce_oracle.h"

const gpucore_op reductions[REDUCTION_COUNT] = {
    GPUCORE_SUM,      GPUCORE_MIN,      GPUCORE_MAX,          GPUCORE_ARGMIN, GPUCORE_ARGMAX,
    GPUCORE_MEAN,     GPUCORE_VARIANCE, GPUCORE_STDDEV,       GPUCORE_NORM1,  GPUCORE_NORM2,
    GPUCORE_NORM_INF, GPUCORE_COUNT,    GPUCORE_COUNT_NONZERO};

/* ---- Groups ---- */

/* The members of a group are the row-major positions first + i * step. */
typedef struct members {
    size_t first, step, count;
} members;

size_t reduce_group_count(const reduce_problem *problem)
{
    const gpucore_reduce_options *options = &problem->options;
    if (options->offsets.type != GPUCORE_NONE)
        return options->offsets.cols - 1;
    if (options->axis != GPUCORE_WHOLE)
        return options->axis == GPUCORE_PER_ROW ? problem->x.rows : problem->x.cols;
    return options->channels ? options->channels : 1;
}

static members members_of(const reduce_problem *problem, size_t group)
{
    const gpucore_view x = problem->x, offsets = problem->options.offsets;
    if (offsets.type != GPUCORE_NONE) {
        const size_t first = test_get_bits(offsets, 0, group);
        return (members){first, 1, test_get_bits(offsets, 0, group + 1) - first};
    }
    if (problem->options.axis == GPUCORE_PER_ROW)
        return (members){group * x.cols, 1, x.cols};
    const size_t groups = reduce_group_count(problem);
    return (members){group, groups, x.rows * x.cols / groups};
}

/* ---- The oracle ---- */

typedef struct extreme {
    mpfr_t value;
    int64_t index;
} extreme;

typedef struct totals {
    mpfr_t sum, magnitudes, squares, largest_magnitude;
    extreme min, max;
    unsigned long count, nonzero;
} totals;

static bool is_below(mpfr_srcptr a, mpfr_srcptr b)
{
    return mpfr_equal_p(a, b) ? mpfr_signbit(a) && !mpfr_signbit(b) : mpfr_less_p(a, b);
}

static void compete(extreme *best, mpfr_srcptr value, size_t index, bool beats_number)
{
    if (best->index < 0 || (!mpfr_nan_p(best->value) && (mpfr_nan_p(value) || beats_number))) {
        mpfr_set(best->value, value, MPFR_RNDN);
        best->index = (int64_t)index;
    }
}

static void add_element(totals *total, mpfr_srcptr value, size_t index)
{
    ORACLE_TERM(term);
    total->count++;
    total->nonzero += !mpfr_zero_p(value);
    compete(&total->min, value, index, is_below(value, total->min.value));
    compete(&total->max, value, index, is_below(total->max.value, value));
    mpfr_add(total->sum, total->sum, value, MPFR_RNDN);
    mpfr_abs(term, value, MPFR_RNDN);
    mpfr_add(total->magnitudes, total->magnitudes, term, MPFR_RNDN);
    if (mpfr_nan_p(term) || mpfr_greater_p(term, total->largest_magnitude))
        mpfr_set(total->largest_magnitude, term, MPFR_RNDN);
    mpfr_sqr(term, value, MPFR_RNDN);
    mpfr_add(total->squares, total->squares, term, MPFR_RNDN);
}

static void add_group(totals *total, const reduce_problem *problem, members group)
{
    const gpucore_view x = problem->x, y = problem->y;
    ORACLE_TERM(value);
    ORACLE_TERM(factor);
    mpfr_set_zero(factor, 1);
    mpfr_set_zero(total->sum, 1);
    mpfr_set_zero(total->magnitudes, 1);
    mpfr_set_zero(total->squares, 1);
    mpfr_set_zero(total->largest_magnitude, 1);
    total->min.index = total->max.index = -1;
    total->count = total->nonzero = 0;
    for (size_t i = 0; i < group.count; i++) {
        const size_t position = group.first + i * group.step;
        const size_t row = position / x.cols, col = position % x.cols;
        oracle_get(value, x, row, col);
        if (y.type != GPUCORE_NONE)
            oracle_get(factor, y, y.rows == 1 ? 0 : row, y.cols == 1 ? 0 : col);
        if (problem->options.skip_nan && (mpfr_nan_p(value) || mpfr_nan_p(factor)))
            continue;
        if (y.type == GPUCORE_NONE) {
            add_element(total, value, problem->options.axis == GPUCORE_WHOLE ? position : i);
        } else {
            mpfr_mul(value, value, factor, MPFR_RNDN);
            mpfr_add(total->sum, total->sum, value, MPFR_RNDN);
        }
    }
}

static void compute_variance(mpfr_ptr result, const totals *total, unsigned ddof)
{
    if (total->count <= ddof || !mpfr_number_p(total->squares)) {
        mpfr_set_nan(result);
        return;
    }
    mpfr_t spread, square;
    mpfr_inits2(mpfr_get_prec(total->sum), spread, square, (mpfr_ptr)NULL);
    ORACLE_TERM(divisor);
    mpfr_mul_ui(spread, total->squares, total->count, MPFR_RNDN);
    mpfr_sqr(square, total->sum, MPFR_RNDN);
    mpfr_sub(spread, spread, square, MPFR_RNDN);
    mpfr_set_ui(divisor, total->count, MPFR_RNDN);
    mpfr_mul_ui(divisor, divisor, total->count - ddof, MPFR_RNDN);
    oracle_divide(result, spread, divisor);
    mpfr_clears(spread, square, (mpfr_ptr)NULL);
}

static void store_extreme(gpucore_view out, size_t group, const extreme *best, int sign_of_none)
{
    ORACLE_TERM(none);
    if (!test_is_float(out.type))
        mpfr_set_inf(none, sign_of_none);
    oracle_set(out, 0, group, best->index < 0 ? none : best->value);
}

/* Returns whether the result fits. */
static bool store_result(gpucore_request request, size_t group, const totals *total, unsigned ddof)
{
    /* Rounded to odd, this is long enough for a further root and rounding. */
    MPFR_DECL_INIT(result, 256);
    switch (request.op) {
    case GPUCORE_MIN:
        store_extreme(request.out, group, &total->min, 1);
        return true;
    case GPUCORE_MAX:
        store_extreme(request.out, group, &total->max, -1);
        return true;
    case GPUCORE_SUM:
        return oracle_set(request.out, 0, group, total->sum);
    case GPUCORE_NORM1:
        return oracle_set(request.out, 0, group, total->magnitudes);
    case GPUCORE_NORM_INF:
        return oracle_set(request.out, 0, group, total->largest_magnitude);
    case GPUCORE_ARGMIN:
    case GPUCORE_ARGMAX:
        mpfr_set_si(result, request.op == GPUCORE_ARGMIN ? total->min.index : total->max.index, MPFR_RNDN);
        break;
    case GPUCORE_MEAN:
        mpfr_set_ui(result, total->count, MPFR_RNDN);
        oracle_divide(result, total->sum, result);
        break;
    case GPUCORE_VARIANCE:
    case GPUCORE_STDDEV:
        compute_variance(result, total, ddof);
        if (request.op == GPUCORE_STDDEV)
            oracle_sqrt(result, result);
        break;
    case GPUCORE_NORM2:
        oracle_sqrt(result, total->squares);
        break;
    default:
        mpfr_set_ui(result, request.op == GPUCORE_COUNT ? total->count : total->nonzero, MPFR_RNDN);
    }
    return oracle_set(request.out, 0, group, result);
}

void oracle_reduce(const reduce_problem *problem, const gpucore_request *requests, size_t count,
                   uint8_t *fits)
{
    totals total;
    mpfr_inits2(problem->x.type == GPUCORE_F64 ? ORACLE_PRECISION : 704, total.sum, total.magnitudes,
                total.squares, (mpfr_ptr)NULL);
    mpfr_inits2(64, total.largest_magnitude, total.min.value, total.max.value, (mpfr_ptr)NULL);
    for (size_t i = 0; i < count; i++)
        fits[i] = true;
    for (size_t group = 0; group < reduce_group_count(problem); group++) {
        add_group(&total, problem, members_of(problem, group));
        for (size_t i = 0; i < count; i++)
            fits[i] &= store_result(requests[i], group, &total, problem->options.ddof);
    }
    mpfr_clears(total.sum, total.magnitudes, total.squares, total.largest_magnitude, total.min.value,
                total.max.value, (mpfr_ptr)NULL);
}

/* ---- Checks ---- */

typedef struct answers {
    gpucore_request expected[REDUCTION_COUNT];
    size_t count;
    const uint8_t *fits;
} answers;

bool reduction_allows(gpucore_op op, gpucore_type in, gpucore_type out)
{
    if (op == GPUCORE_MIN || op == GPUCORE_MAX)
        return out == in;
    if (op == GPUCORE_ARGMIN || op == GPUCORE_ARGMAX)
        return out == GPUCORE_I64;
    return test_is_float(out) || op == GPUCORE_COUNT || op == GPUCORE_COUNT_NONZERO ||
           (!test_is_float(in) && (op == GPUCORE_SUM || op == GPUCORE_NORM1 || op == GPUCORE_NORM_INF));
}

/* The wide types, which show the most bits, come most often. */
static gpucore_type draw_output_type(gpucore_op op, gpucore_type in)
{
    const gpucore_type likely[] = {GPUCORE_F64, GPUCORE_F64, GPUCORE_F32, GPUCORE_I64, in};
    for (;;) {
        const gpucore_type out = test_random_below(4) ? likely[test_random_below(COUNT_OF(likely))]
                                                      : test_types[test_random_below(TEST_TYPE_COUNT)];
        if (reduction_allows(op, in, out))
            return out;
    }
}

static void ask(answers *all, const reduce_problem *problem, gpucore_op op, gpucore_type out)
{
    all->expected[all->count++] = (gpucore_request){op, test_matrix(out, 1, reduce_group_count(problem))};
}

static void answer(answers *all, const reduce_problem *problem)
{
    const gpucore_view fits = test_matrix(GPUCORE_U8, 1, all->count);
    all->fits = fits.data;
    bool computed = false;
    for (size_t i = 0; i <= all->count; i++) {
        const gpucore_view part = i < all->count ? all->expected[i].out : fits;
        if (test_recall(part))
            continue;
        if (!computed)
            oracle_reduce(problem, all->expected, all->count, fits.data);
        computed = true;
        test_remember(part);
    }
}

static reduce_problem place(reduce_problem problem, gpucore_view placed_x)
{
    problem.x = placed_x;
    if (problem.y.type != GPUCORE_NONE) {
        test_placement where = test_any_placement();
        if (test_random_below(2))
            where.layout =
                placed_x.row_stride_bytes < placed_x.col_stride_bytes ? TEST_TRANSPOSED : TEST_DENSE;
        problem.y = test_place(problem.y, where);
    }
    if (problem.options.offsets.type != GPUCORE_NONE)
        problem.options.offsets = test_place(problem.options.offsets, test_any_placement());
    return problem;
}

static void compare(gpucore_request actual, gpucore_view expected, size_t requests)
{
    const gpucore_view out = actual.out.rows == 1 ? actual.out : gpucore_transposed(actual.out);
    const gpucore_view got = test_fetch(out);
    for (size_t i = 0; i < got.cols; i++) {
        if (test_get_bits(got, 0, i) != test_get_bits(expected, 0, i)) {
            print_error("in operation %d, one of %zu requests:\n", (int)actual.op, requests);
            assert_same(out, expected);
        }
    }
}

/* Makes one call for the answers whose bit is set in `chosen`. */
static void check_call(gpucore_queue *queue, const reduce_problem *placed, const answers *all,
                       unsigned chosen)
{
    if (test_thinned_out())
        return;
    const size_t mark = test_mark();
    const size_t groups = all->expected[0].out.cols;
    gpucore_request requests[REDUCTION_COUNT];
    gpucore_view expected[REDUCTION_COUNT];
    size_t count = 0;
    gpucore_status status = GPUCORE_OK;
    for (size_t i = 0; i < all->count; i++) {
        if (!(chosen >> i & 1))
            continue;
        const bool is_column = test_random_below(4) == 0;
        expected[count] = all->expected[i].out;
        requests[count] =
            (gpucore_request){all->expected[i].op, test_output(expected[count].type, is_column ? groups : 1,
                                                               is_column ? 1 : groups, test_any_placement())};
        count++;
        status = all->fits[i] ? status : GPUCORE_ERROR_OVERFLOW;
    }
    if (placed->y.type != GPUCORE_NONE)
        assert_status(gpucore_dot(queue, requests[0].out, placed->x, placed->y, &placed->options), status);
    else if (count == 1)
        assert_status(gpucore_reduce(queue, requests[0].op, requests[0].out, placed->x, &placed->options),
                      status);
    else
        assert_status(gpucore_reduce_many(queue, requests, count, placed->x, &placed->options), status);
    for (size_t i = 0; i < count; i++)
        compare(requests[i], expected[i], count);
    test_release_since(mark);
}

void check_reductions_of(gpucore_queue *queue, reduce_problem problem, gpucore_view placed_x)
{
    const size_t mark = test_mark();
    const bool is_dot = problem.y.type != GPUCORE_NONE;
    answers all = {.count = 0};
    for (size_t i = 0; i < (is_dot ? 2 : REDUCTION_COUNT); i++) {
        const gpucore_op op = is_dot ? GPUCORE_SUM : reductions[i];
        ask(&all, &problem, op, draw_output_type(op, problem.x.type));
    }
    answer(&all, &problem);
    const reduce_problem placed = place(problem, placed_x);
    const unsigned every = (1U << all.count) - 1;
    if (!is_dot) {
        const unsigned half = (unsigned)test_random_bits() & every;
        check_call(queue, &placed, &all, every);
        check_call(queue, &placed, &all,
                   (half & (unsigned)test_random_bits()) | 1U << test_random_below(all.count));
    }
    /* Calls are dear on a GPU and its simulator, which take the sum and a sample of the rest. */
    const size_t sample = test_random_below(6);
    for (size_t i = 0; i < all.count; i++)
        if (i == 0 || i % 6 == sample || !test_on_cuda())
            check_call(queue, &placed, &all, 1U << i);
    test_release_since(mark);
}

void check_reductions(gpucore_queue *queue, reduce_problem problem, test_placement where)
{
    const size_t mark = test_mark();
    check_reductions_of(queue, problem, test_place(problem.x, where));
    test_release_since(mark);
}

void check_reduction(gpucore_queue *queue, reduce_problem problem, gpucore_op op, gpucore_type out,
                     test_placement where)
{
    const size_t mark = test_mark();
    answers all = {.count = 0};
    ask(&all, &problem, op, out);
    answer(&all, &problem);
    const reduce_problem placed = place(problem, test_place(problem.x, where));
    check_call(queue, &placed, &all, 1);
    test_release_since(mark);
}
