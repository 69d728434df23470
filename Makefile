# Cargo's profile for the command. The libraries are always optimised.
PROFILE = release

CARGO = cargo
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
BUILT := $(TARGET)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))

# The tests that need root are marked as ignored.
AS_ROOT := $(if $(filter 0,$(shell id -u)),--include-ignored)

.PHONY: all test lint bench clean

all:
	@scripts/need-tools.sh build
	$(CARGO) build --locked --profile $(PROFILE) -p rgmon
	scripts/build-runtime.sh $(BUILT)

test:
	@scripts/need-tools.sh test
	$(CARGO) test --locked --workspace --no-fail-fast -- $(AS_ROOT)

lint:
	@scripts/need-tools.sh lint
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	scripts/lint-c.sh
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck
	if [ -e scripts/lint-js.sh ]; then scripts/lint-js.sh; fi

clean:
	$(CARGO) clean

# The benchmark names any peer that is missing, and goes on without it.
bench:
	@scripts/need-tools.sh bench
	@scripts/need-tools.sh peers || true
	@cargo run --locked --quiet -p rgmon-bench -- $(ARGS)
