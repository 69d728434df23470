/* The functions that control profiling, for musl, which has no such header. rgmon defines them. */
#ifndef RGMON_SYS_GMON_H
#define RGMON_SYS_GMON_H

#ifdef __cplusplus
extern "C" {
#endif

/* Starts profiling, or starts afresh after _mcleanup. The range is ignored. */
void monstartup(unsigned long low, unsigned long high);
void __monstartup(unsigned long low, unsigned long high);

/* Writes the profile and stops. */
void _mcleanup(void);

#ifdef __cplusplus
}
#endif

#endif
