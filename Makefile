# Every target installs what it lacks, and says so first.

export PATH := $(CURDIR)/.tools/bin:$(PATH)

LINTS := $(addprefix lint-,rust proto lua shell python js typescript chart alerts)

.PHONY: help run demo test lint $(LINTS) prerequisites

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

run: prerequisites ## Build Ritmo and run `ritmo up`
	cargo run --release --locked -p ritmo -- up

demo: prerequisites ## Run a small fleet against a simulated provider
	cargo run --release --locked -p ritmo -- demo

test: prerequisites ## Run every test, on a real Redis
	TEST_REDIS_SERVER="$${TEST_REDIS_SERVER:-$$(command -v redis-server || command -v valkey-server)}" \
		cargo test --workspace --locked

lint: $(LINTS) ## Lint everything; lint-rust, lint-shell and so on do one language

$(LINTS): lint-%:
	scripts/lint $*

prerequisites:
	@command -v cargo >/dev/null || { echo "Ritmo needs Rust: see https://rustup.rs" >&2; exit 1; }
	@scripts/need cc redis

.PHONY: check-deploy
check-deploy: prerequisites ## Try the chart, Compose, image, traces and dashboard (Linux, as root)
	scripts/need openssl wget ss buildah
	scripts/tools helm kubectl kube-apiserver kube-controller-manager etcd docker-compose \
		jaeger-all-in-one prometheus pip:deploy/check/requirements.txt
	cargo build --locked -p ritmo
	.tools/venv/bin/pytest -v -p no:cacheprovider deploy/check

FUZZ_SECONDS ?= 30

.PHONY: fuzz
fuzz: prerequisites ## Fuzz each parser for FUZZ_SECONDS
	@scripts/need g++
	@command -v cargo-fuzz >/dev/null || { echo "Installing cargo-fuzz into .tools" >&2; \
		cargo install --locked --root .tools cargo-fuzz; }
	@# Ritmo has no unsafe code, and without a sanitizer stable Rust is enough.
	set -e; for target in $$(cargo fuzz list); do \
		mkdir -p fuzz/corpus/$$target; \
		cargo fuzz run --sanitizer none $$target fuzz/corpus/$$target fuzz/seeds/$$target \
			-- -max_total_time=$(FUZZ_SECONDS) -verbosity=0 -print_final_stats=1; \
	done

bench/node_modules: bench/package.json | sdks
	@scripts/need npm
	@echo "Installing the referee and the peers into bench/node_modules." >&2
	cd bench && npm install --silent && touch node_modules

.PHONY: bench-pacing
bench-pacing: prerequisites bench/node_modules ## Score Ritmo and the peers on the referee; takes ARGS
	scripts/tools nginx
	$(if $(BENCH_BINARIES),,cargo build --release --locked -p ritmo)
	node bench/pacing/main.mjs $(ARGS)

SEED ?= 1
MESSAGES ?= 20000
FAULTS ?= 200
TOPOLOGY ?= single sentinel cluster one-address resharding far

WORLDS ?= 24

.PHONY: sensitivity
sensitivity: prerequisites ## Move each constant of the law by 30% in the simulation (SEED, WORLDS)
	SEED=$(SEED) WORLDS=$(WORLDS) cargo test --workspace --locked --lib \
		any_one_constant_can_move -- --ignored --nocapture

.PHONY: chaos
chaos: prerequisites ## Kill, freeze and cut off everything under load (SEED, MESSAGES, FAULTS, TOPOLOGY)
	CHAOS_SEED=$(SEED) CHAOS_MESSAGES=$(MESSAGES) CHAOS_FAULTS=$(FAULTS) scripts/chaos $(TOPOLOGY)

.PHONY: test-redis
test-redis: prerequisites ## Run the store's and the topologies' tests on the system's Redis, Redis 8 and Valkey
	scripts/tools conda:redis8:redis-server=8 conda:valkey:valkey-server
	for server in redis-server $(CURDIR)/.tools/redis8/bin/redis-server $(CURDIR)/.tools/valkey/bin/valkey-server; do \
		export TEST_REDIS_SERVER=$$server; $$server --version && \
		cargo test --locked -p ritmo-store && \
		cargo test --workspace --locked --lib waiting::tests && \
		cargo test --workspace --locked --test e2e -- topologies:: durability:: managed_redis:: || exit; \
	done

.PHONY: bench
bench: prerequisites bench/node_modules ## Measure speed and scale beside the peers (Linux); takes ARGS
	$(if $(BENCH_BINARIES),,cargo build --release --locked -p ritmo -p ritmo-load)
	bench/limitador/build
	node bench/speed/main.mjs $(ARGS)

.PHONY: check-package
check-package: prerequisites ## Install from git and from the packaged crates, and run each one's demo
	scripts/check-package

.PHONY: sdks
sdks: ## Pack the Node and Python SDKs into target/sdk
	sdk/build

.PHONY: test-sdks
test-sdks: prerequisites bench/node_modules ## Run the same scenarios against all three SDKs
	scripts/need openssl
	npm install --silent --no-save --prefix tests/sdks $(CURDIR)/target/sdk/ritmo-*.tgz
	cargo build --locked --workspace --bins
	BENCH_BINARIES=$${CARGO_TARGET_DIR:-target}/debug node --test --test-reporter spec tests/sdks/sdks.test.mjs

tests/console/node_modules: tests/console/package.json
	@scripts/need npm
	@echo "Installing Playwright and axe into tests/console/node_modules." >&2
	cd tests/console && npm install --silent && touch node_modules

.PHONY: browser-prerequisites
browser-prerequisites: prerequisites bench/node_modules tests/console/node_modules
	$(if $(CHROMIUM),,@scripts/need chromium)
	cargo build --locked -p ritmo

.PHONY: test-console
test-console: browser-prerequisites ## Do the console's jobs in Chromium; SCREENSHOTS=FOLDER saves every page
	BENCH_BINARIES=$${CARGO_TARGET_DIR:-target}/debug node --test --test-reporter spec tests/console/console.test.mjs

.PHONY: console-picture
console-picture: browser-prerequisites ## Take docs/console.png anew, from the demo
	BENCH_BINARIES=$${CARGO_TARGET_DIR:-target}/debug node tests/console/picture.mjs docs/console.png

.PHONY: check-examples
check-examples: prerequisites sdks ## Run every example against a live Ritmo, with the SDKs installed from their packages
	scripts/need curl jq openssl
	scripts/tools grpcurl
	cargo build --locked --workspace --bins
	examples/check

.PHONY: check-api
check-api: prerequisites ## Try the HTTP API with schemathesis, and the Meta stand-in with pywa
	scripts/tools pip:tests/api/requirements.txt
	cargo build --locked -p ritmo
	.tools/venv/bin/pytest -v -p no:cacheprovider tests/api

.PHONY: grpc-reference
grpc-reference: ## Write docs/grpc.md from the comments in proto/; `make test` checks that it is current
	cargo run --quiet --locked -p ritmo-grpc-reference >target/grpc.md
	mv target/grpc.md docs/grpc.md
