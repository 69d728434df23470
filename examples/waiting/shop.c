/* Eight clerks price 2,000 orders. It takes seconds, though it hardly uses a CPU.
 * docs/guide.md finds out why. -DFIXED applies the fix. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { CLERKS = 8, ORDERS_EACH = 250 };

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static long turnover;

/* Stands for a request to another service. */
__attribute__((noinline)) static long fetch_price(int item) {
    usleep(2000);
    return 100 + item % 50;
}

__attribute__((noinline)) static void book_order(int item) {
#ifdef FIXED
    long price = fetch_price(item);
    pthread_mutex_lock(&ledger_lock);
#else
    pthread_mutex_lock(&ledger_lock);
    long price = fetch_price(item);
#endif
    turnover += price;
    pthread_mutex_unlock(&ledger_lock);
}

static void *clerk(void *unused) {
    for (int item = 0; item < ORDERS_EACH; item++) book_order(item);
    return unused;
}

int main(void) {
    pthread_t clerks[CLERKS];
    for (int i = 0; i < CLERKS; i++) pthread_create(&clerks[i], NULL, clerk, NULL);
    for (int i = 0; i < CLERKS; i++) pthread_join(clerks[i], NULL);
    printf("turnover %ld\n", turnover);
    return 0;
}
