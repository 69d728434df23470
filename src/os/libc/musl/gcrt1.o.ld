/* A linker script. A gcc that is built for musl asks for this file when it links with -pg, and musl
 * has none. The usual start-up code will do, since rgmon starts itself. */
INPUT(-l:Scrt1.o)
