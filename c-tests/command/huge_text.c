/* Copies its code to other memory at the same address, as programs do to get huge pages, and then
 * sleeps. The arguments say which module, which of its segments, and to what kind of memory.
 * With -DLIBRARY, this file is the library that it sleeps in. */
#include "../common.h"
#include <link.h>
#include <sys/mman.h>

#ifdef LIBRARY
KEEP void in_library(void) { usleep(300000); NOTHING(); }
#else
#define IS(word, name) (strcmp(word, name) == 0)

void in_library(void);

/* It always gets a frame pointer, which the watcher must work out from the moved code. */
KEEP void in_program(size_t size) {
    volatile char *room = __builtin_alloca(size);
    room[0] = 0;
    in_library();
    NOTHING();
}

static void move(char *start, char *end, int protection, int to_file) {
    size_t size = (size_t)(end - start);
    int file = to_file ? memfd_create("huge pages", 0) : -1;
    CHECK(!to_file || ftruncate(file, (off_t)size) == 0);
    int flags = to_file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, file, 0);
    CHECK(copy != MAP_FAILED);
    memcpy(copy, start, size);
    CHECK(mprotect(copy, size, protection) == 0);
    CHECK(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start);
}

static int move_segments(struct dl_phdr_info *module, size_t size, void *arguments) {
    char **argv = arguments;
    (void)size;
    if (IS(argv[1], "program") ? *module->dlpi_name : !strstr(module->dlpi_name, argv[1])) return 0;
    for (const ElfW(Phdr) *it = module->dlpi_phdr; it < module->dlpi_phdr + module->dlpi_phnum; it++) {
        int is_code = it->p_flags & PF_X;
        if (it->p_type != PT_LOAD || !(is_code || IS(argv[2], "all"))) continue;
        size_t start = module->dlpi_addr + it->p_vaddr, end = start + it->p_memsz;
        move((char *)(start & ~4095ul), (char *)((end + 4095) & ~4095ul),
             PROT_READ | (is_code ? PROT_EXEC : PROT_WRITE), IS(argv[3], "file"));
    }
    return 1;
}

int main(int argc, char **argv) {
    CHECK(argc == 4 && dl_iterate_phdr(move_segments, argv) == 1);
    in_program((size_t)argc * 100);
    return 0;
}
#endif
