/* Turns a long text into capitals, far too slowly. docs/guide.md finds out why. */
#include <stdio.h>
#include <string.h>

static char text[200001];

__attribute__((noinline)) static void shout(char *letters) {
    for (size_t i = 0; i < strlen(letters); i++)
        if (letters[i] >= 'a' && letters[i] <= 'z') letters[i] += 'A' - 'a';
}

int main(void) {
    memset(text, 'a', sizeof text - 1);
    shout(text);
    printf("%.5s\n", text);
    return 0;
}
