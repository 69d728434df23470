CFLAGS = -O2 -g $(shell pkg-config --cflags rgmon)
LDLIBS = $(shell pkg-config --libs rgmon)

primed: primed.c

.PHONY: clean
clean:
	rm -f primed primed.pid questions answers
