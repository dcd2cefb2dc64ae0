# Benchmarks report figures, in a table and in test/bench/results. They want a machine that does nothing else.
BENCH = go -C test test -tags bench -count=1 -v -timeout 90m ./bench
FUZZ_TIME ?= 5s

.PHONY: bench bench-cost soak fuzz

bench: bench-cost bench-outcomes bench-cluster ## Run every benchmark

bench-cost: ## Measure CPU, memory and round trips, and fill the limits (RUN=Triggers/sidekiq for a part)
	test/tools.sh redis rabbitmq-4.2
	$(BENCH) -run '^TestCost.*$(RUN)'

soak: ## Look for leaks after ten minutes of triggers coming and going
	test/tools.sh redis rabbitmq-4.2
	$(BENCH) -run '^TestSoak'

fuzz: ## Run each fuzz target for FUZZ_TIME
	grep -ro --include='*_test.go' '^func Fuzz\w*' . | sort | while IFS=': ' read -r file _ target; do \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZ_TIME) "$$(dirname "$$file")"; \
	done
