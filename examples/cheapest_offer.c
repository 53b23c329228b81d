/*
 * Finds the cheapest offer for each product. The offers are sorted by product, and offsets tell where each
 * product's begin. One call gives the index of every winner, whether a product has no offers or thousands.
 */
#include <gpucore.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { PRODUCTS = 20000, MOST_OFFERS = 400000, SHOWN = 6 };

typedef struct offer {
    float price; /* NaN if it is sold out */
    int seller;
} offer;

static offer offers[MOST_OFFERS];
static int starts[PRODUCTS + 1];
static int64_t cheapest[PRODUCTS];

static unsigned draw(unsigned limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(state >> 33) % limit;
}

/* Most products have a few offers, and a few have very many. Returns how many there are. */
static size_t make_offers(void)
{
    int count = 0;
    for (int product = 0; product < PRODUCTS; product++) {
        for (unsigned left = 5000 / (1 + draw(6000)); left > 0 && count < MOST_OFFERS; left--)
            offers[count++] = (offer){draw(10) ? (float)(500 + draw(9500)) / 100 : NAN, (int)draw(1000)};
        starts[product + 1] = count;
    }
    return (size_t)count;
}

static int64_t cheapest_by_loop(int product)
{
    int64_t best = -1;
    for (int i = starts[product]; i < starts[product + 1]; i++)
        if (!isnan(offers[i].price) && (best < 0 || offers[i].price < offers[best].price))
            best = i;
    return best;
}

int main(void)
{
    const size_t count = make_offers();
    const gpucore_reduce_options by_product = {.offsets = GPUCORE_VECTOR(starts, PRODUCTS + 1),
                                               .skip_nan = true};
    gpucore_queue *queue = NULL;
    if (gpucore_open(&queue, NULL) != GPUCORE_OK ||
        gpucore_reduce(queue, GPUCORE_ARGMIN, GPUCORE_VECTOR(cheapest, PRODUCTS),
                       GPUCORE_FIELD(offers, price, count), &by_product) != GPUCORE_OK ||
        gpucore_close(queue) != GPUCORE_OK) {
        fprintf(stderr, "%s\n", gpucore_last_error());
        return EXIT_FAILURE;
    }

    for (int product = 0; product < SHOWN; product++) {
        printf("product %d, %4d offers: ", product, starts[product + 1] - starts[product]);
        if (cheapest[product] < 0)
            printf("not in stock\n");
        else
            printf("%6.2f from seller %d\n", (double)offers[cheapest[product]].price,
                   offers[cheapest[product]].seller);
    }
    int agreeing = 0;
    for (int product = 0; product < PRODUCTS; product++)
        agreeing += cheapest[product] == cheapest_by_loop(product);
    printf("%zu offers; a plain loop agrees on %d of %d products\n", count, agreeing, PRODUCTS);
    return agreeing == PRODUCTS ? EXIT_SUCCESS : EXIT_FAILURE;
}
