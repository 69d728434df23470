CFLAGS = -O2 -g
PKG_CONFIG = pkg-config

# After a plain build, run `make clean` first: every file needs the flags.
ifdef PROFILING
override CFLAGS += $(shell $(PKG_CONFIG) --cflags rgmon)
override LDLIBS += $(shell $(PKG_CONFIG) --libs rgmon)
endif

wordcount: main.o table.o
	$(CC) $(LDFLAGS) $^ $(LDLIBS) -o $@

main.o table.o: table.h

.PHONY: clean
clean:
	rm -f wordcount *.o
