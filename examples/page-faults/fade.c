/* Fades a large picture to black, one frame at a time. Each frame gets a new buffer, which libc maps
 * afresh. Build with -DFIXED to keep one buffer. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PIXELS = 48 << 20, FRAMES = 30 };

__attribute__((noinline)) void fade(unsigned char *restrict frame,
                                    const unsigned char *restrict picture, unsigned char by) {
    for (size_t i = 0; i < PIXELS; i++)
        frame[i] = picture[i] > by ? picture[i] - by : 0;
}

int main(void) {
    unsigned char *picture = memset(malloc(PIXELS), 240, PIXELS), *frame = NULL;
    long brightness = 0;
    for (int step = 0; step < FRAMES; step++) {
        if (!frame)
            frame = malloc(PIXELS);
        fade(frame, picture, (unsigned char)(8 * step));
        brightness += frame[PIXELS / 2];
#ifndef FIXED
        free(frame);
        frame = NULL;
#endif
    }
    printf("mean brightness %ld\n", brightness / FRAMES);
    free(frame);
    free(picture);
}
