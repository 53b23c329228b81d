/*
 * Exposure statistics for each channel of an image, from one pass over its pixels.
 *
 *     exposure [IMAGE.ppm]
 *
 * The image is a binary PPM with 8 bits a sample. Without one, the program draws a sunset.
 */
#include <gpucore.h>
#include <stdio.h>
#include <stdlib.h>

enum { CHANNELS = 3, LEVELS = 256, MAX_SIDE = 65535 };

typedef struct image {
    uint8_t *samples;
    size_t width, height;
    size_t pitch; /* the bytes from one row to the next */
} image;

/* Rows are padded, as those of a camera's frames are. */
static bool allocate_image(image *image, size_t width, size_t height)
{
    image->width = width;
    image->height = height;
    image->pitch = (width * CHANNELS + 255) / 256 * 256;
    image->samples = calloc(height, image->pitch);
    return image->samples != NULL;
}

static bool draw_sunset(image *image)
{
    if (!allocate_image(image, 1000, 600))
        return false;
    for (size_t y = 0; y < image->height; y++) {
        for (size_t x = 0; x < image->width; x++) {
            uint8_t *const pixel = image->samples + y * image->pitch + x * CHANNELS;
            const size_t glow = y < 450 ? 60 + y / 2 + x / 20 : x / 50;
            pixel[0] = (uint8_t)(glow < LEVELS ? glow : LEVELS - 1);
            pixel[1] = (uint8_t)(glow / 2);
            pixel[2] = (uint8_t)(y < 450 ? 130 - y / 4 : 0);
        }
    }
    return true;
}

/* Reads a number of the header, past blanks and comments, and the blank that ends it. 0 if there is none. */
static size_t read_number(FILE *file)
{
    int c = fgetc(file);
    for (bool in_comment = false; c != EOF && (in_comment || c == '#' || c <= ' '); c = fgetc(file))
        in_comment = c == '#' || (in_comment && c != '\n');
    size_t number = 0;
    for (; c >= '0' && c <= '9' && number <= MAX_SIDE; c = fgetc(file))
        number = number * 10 + (size_t)(c - '0');
    return number <= MAX_SIDE ? number : 0;
}

static bool read_ppm(image *image, const char *path)
{
    FILE *const file = fopen(path, "rb");
    if (!file)
        return false;
    const int letter = fgetc(file);
    bool good = letter == 'P' && fgetc(file) == '6';
    const size_t width = read_number(file);
    const size_t height = read_number(file);
    good = good && width && height && read_number(file) == LEVELS - 1 && allocate_image(image, width, height);
    for (size_t y = 0; good && y < height; y++)
        good = fread(image->samples + y * image->pitch, CHANNELS, width, file) == width;
    fclose(file);
    return good;
}

/* The lowest level that at least this share of the pixels do not exceed. */
static int percentile(const uint64_t *counts, double pixels, double share)
{
    int level = 0;
    for (uint64_t seen = counts[0]; (double)seen < share * pixels; seen += counts[level])
        level++;
    return level;
}

static void print_channel(const char *name, const uint64_t *counts, double pixels)
{
    uint64_t total = 0;
    for (size_t level = 0; level < LEVELS; level++)
        total += level * counts[level];
    printf("%-7s %6.1f %4d %6d %4d %7.2f%% %7.2f%%\n", name, (double)total / pixels,
           percentile(counts, pixels, 0.01), percentile(counts, pixels, 0.5),
           percentile(counts, pixels, 0.99), 100 * (double)counts[0] / pixels,
           100 * (double)counts[LEVELS - 1] / pixels);
}

static gpucore_status count_levels(const image *image, uint64_t *counts)
{
    gpucore_queue *queue = NULL;
    gpucore_status status = gpucore_open(&queue, NULL);
    if (status != GPUCORE_OK)
        return status;
    status = gpucore_histogram(
        queue, GPUCORE_MATRIX(counts, CHANNELS, LEVELS),
        GPUCORE_PITCHED(image->samples, image->height, image->width * CHANNELS, image->pitch),
        gpucore_integer_bins(), &(gpucore_histogram_options){.channels = CHANNELS});
    const gpucore_status closed = gpucore_close(queue);
    return status == GPUCORE_OK ? closed : status;
}

int main(int argc, char **argv)
{
    static const char *const names[CHANNELS] = {"red", "green", "blue"};
    image image = {0};
    uint64_t counts[CHANNELS * LEVELS] = {0};
    int result = EXIT_FAILURE;
    if (argc > 1 ? !read_ppm(&image, argv[1]) : !draw_sunset(&image)) {
        fprintf(stderr, "exposure: cannot load %s as a binary 8-bit PPM\n",
                argc > 1 ? argv[1] : "the sunset");
    } else if (count_levels(&image, counts) != GPUCORE_OK) {
        fprintf(stderr, "exposure: %s\n", gpucore_last_error());
    } else {
        printf("%zu x %zu pixels\nchannel   mean   1%% median  99%%    black    blown\n", image.width,
               image.height);
        for (size_t channel = 0; channel < CHANNELS; channel++)
            print_channel(names[channel], counts + channel * LEVELS, (double)(image.width * image.height));
        result = EXIT_SUCCESS;
    }
    free(image.samples);
    return result;
}
