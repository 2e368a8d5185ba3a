# Each target installs what it finds missing, and says so. docs/contributing.md describes them.
#
#   make run                           the playground, with the default model
#   make run MODEL=owner/repo:Q4_K_M   another model; ARGS="--port 8080" goes to `railmask serve`
#   make run GPU=cuda                  or vulkan, rocm or cpu, in place of the back end that is detected

.PHONY: run build page wheel c npm dist gpu-kit fuzz
.PHONY: test lint test-rust test-clients test-c test-js test-python test-browser test-wheel test-packages test-hosts test-dist test-gpu
.PHONY: bench bench-masks bench-words bench-python bench-serving bench-limits bench-prompts bench-answers bench-hosts
.NOTPARALLEL:

export GPU MODEL

run: build
	@target/release/railmask serve $${MODEL:+--model "$$MODEL"} $(ARGS)

build:
	@bash scripts/build.sh

page:
	@bash -c 'source scripts/tools.sh && build_page'

wheel:
	@bash -c 'source scripts/tools.sh && source scripts/python.sh && need_python_packages bindings/python/build-requirements.txt && build_wheel release && say "wrote $$WHEEL"'

c npm:
	@bash scripts/$@.sh

dist:
	@bash scripts/dist.sh

test:
	@bash scripts/test.sh lint all_tests

lint:
	@bash scripts/test.sh lint

test-rust test-clients test-c test-js test-python test-browser:
	@bash scripts/test.sh $(@:test-%=%)

test-wheel:
	@bash scripts/test-wheel.sh

test-hosts:
	@bash scripts/test-hosts.sh $(or $(HOSTS),vllm sglang)

bench-hosts:
	@bash scripts/test-hosts.sh bench

test-packages:
	@bash scripts/test-packages.sh c npm

test-dist:
	@bash scripts/test-dist.sh

test-gpu:
	@bash scripts/test-gpu.sh

gpu-kit:
	@bash scripts/gpu-kit.sh

bench:
	@bash scripts/bench.sh masks words python serving limits prompts answers

bench-masks bench-words bench-python bench-serving bench-limits bench-prompts bench-answers:
	@bash scripts/bench.sh $(@:bench-%=%)

fuzz:
	@bash scripts/fuzz.sh $(TARGETS)
