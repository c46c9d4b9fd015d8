/* A short spike. This makes thumbnails of an album, and needs a few megabytes at any moment that
 * you are likely to look. But one picture is a panorama, and decode_picture holds all of it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PICTURES = 60, PANORAMA = 38, THUMBNAIL_PIXELS = 256 * 256, PIXEL_BYTES = 3 };

static unsigned char *decode_picture(size_t pixel_count, int shade)
{
    unsigned char *pixels = malloc(pixel_count * PIXEL_BYTES);
    if (!pixels)
        abort();
    return memset(pixels, shade, pixel_count * PIXEL_BYTES);
}

static unsigned char *shrink(const unsigned char *pixels, size_t pixel_count)
{
    unsigned char *thumbnail = calloc(THUMBNAIL_PIXELS, PIXEL_BYTES);
    if (!thumbnail)
        abort();
    size_t stride = pixel_count / THUMBNAIL_PIXELS * PIXEL_BYTES;
    for (size_t i = 0; i < THUMBNAIL_PIXELS; i++)
        memcpy(thumbnail + i * PIXEL_BYTES, pixels + i * stride, PIXEL_BYTES);
    return thumbnail;
}

static unsigned char *make_thumbnail(int picture)
{
    size_t pixel_count = picture == PANORAMA ? 8000 * 2000 : 1024 * 768;
    unsigned char *pixels = decode_picture(pixel_count, picture);
    usleep(10000); /* As if reading from a slow disk. */
    unsigned char *thumbnail = shrink(pixels, pixel_count);
    free(pixels);
    return thumbnail;
}

int main(void)
{
    unsigned char *album[PICTURES];
    int brightness = 0;
    for (int i = 0; i < PICTURES; i++)
        album[i] = make_thumbnail(i);
    for (int i = 0; i < PICTURES; i++) {
        brightness += album[i][0];
        free(album[i]);
    }
    printf("%d thumbnails, of mean brightness %d\n", PICTURES, brightness / PICTURES);
    return 0;
}
