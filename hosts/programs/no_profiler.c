/* Preloaded for the runs without rgmon. It keeps glibc's own runtime from starting, so that a -pg
 * program behaves as a plain build does. */

void __monstartup(unsigned long low, unsigned long high) { (void)low, (void)high; }
void _mcleanup(void) {}
