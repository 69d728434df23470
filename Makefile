# make               build everything into target/stage, laid out as it is installed
# make lib           build only librgmon.so and librgmon.a, into target/stage/lib
# make demo          profile an example;  make demo-redis  does so for a running Redis
# make test          run the tests that need only Rust, gcc, g++ and binutils
# make test-all      run those and all the rest;  make lint  and  make distcheck  complete CI
# make bench         measure rgmon beside its peers;  make bench ARGS=--help  lists the options
# make hosts         run other projects' tests beside rgmon, and ours on other libcs and compilers
# make install       install under PREFIX, inside DESTDIR;  make uninstall  undoes it
# make dist          pack a tarball that works wherever it is unpacked

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
# Cargo's profile for the command. The libraries are always optimised.
PROFILE = release

TARGET := $(or $(CARGO_TARGET_DIR),target)
STAGE := $(TARGET)/stage
STAMP := $(STAGE)/.built-$(PROFILE)
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
DIST := rgmon-$(VERSION)-$(shell uname -m)-linux
SOURCES := $(shell find $(wildcard Cargo.* README.md CHANGELOG.md build.rs asm cli common include packaging scripts src unwind) \
	-name node_modules -prune -o -type f -print)

.PHONY: all lib demo demo-redis test test-all test-tools test-slow lint distcheck bench hosts install uninstall dist clean

all: $(STAMP)

# A stamp, so that `sudo make install` after `make` needs no cargo.
$(STAMP): $(SOURCES)
	@scripts/need-tools.sh build
	cargo build --locked --profile $(PROFILE) -p rgmon
	packaging/stage.sh $(TARGET) $(PROFILE:dev=debug) $(VERSION)
	@touch $@

lib:
	@scripts/need-tools.sh build
	CARGO_TARGET_DIR=$(TARGET)/embedded scripts/build-runtime.sh $(STAGE)/lib

# gprof's table needs only the libraries, so it is shown before the command is built.
demo: lib
	@scripts/demo.sh gprof $(STAGE) $(TARGET)/demo
	@$(MAKE) --no-print-directory all
	@scripts/demo.sh rgmon $(STAGE) $(TARGET)/demo

demo-redis: all
	@scripts/need-tools.sh source
	@scripts/demo-redis.sh $(STAGE) $(TARGET)/demo-redis

# A test that needs more is marked as ignored, with what it needs as the reason.
test:
	@scripts/need-tools.sh --no-install test
	cargo test --locked --workspace --no-fail-fast

test-all: test-tools test
	cargo test --locked --workspace --no-fail-fast --tests -- --ignored --skip ::slow_ \
		$$(scripts/skip-root-tests.sh)

test-tools:
	@scripts/need-tools.sh test-all

# The tests whose names start with slow_. They build large programs, and take too long for CI.
test-slow: test-tools
	cargo test --locked --release -p rgmon --test command -- --ignored ::slow_

lint:
	@scripts/need-tools.sh lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	scripts/lint-c.sh
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck
	scripts/lint-js.sh

distcheck: dist
	@scripts/need-tools.sh distcheck
	packaging/check.sh $(TARGET)/$(DIST).tar.gz $(PROFILE)

# The benchmark names any peer that is missing, and goes on without it.
bench:
	@scripts/need-tools.sh bench
	@scripts/need-tools.sh peers || true
	@cargo run --locked --quiet -p rgmon-bench -- $(ARGS)

hosts: lib
	@cargo build --locked --quiet --workspace --bin rgmon-hosts
	@$(TARGET)/debug/rgmon-hosts --library $(STAGE)/lib/librgmon.so $(ARGS)

install: all
	@packaging/install.sh install "$(DESTDIR)" "$(PREFIX)" "$(LIBDIR)" $(STAGE)

uninstall:
	@packaging/install.sh uninstall "$(DESTDIR)" "$(PREFIX)" "$(LIBDIR)"

dist: all
	packaging/dist.sh $(TARGET) $(PROFILE) $(DIST)

clean:
	cargo clean
