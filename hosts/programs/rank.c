/* One rank of a job: it makes 1,000 calls, dumps halfway, and ends with the other ranks. */
#include <rgmon.h>
#include <unistd.h>

__attribute__((noipa)) void work(void) {}

int main(void) {
    for (int call = 0; call < 1000; call++) {
        work();
        if (call == 500) usleep(300000), rgmon_dump();
    }
    return 0;
}
