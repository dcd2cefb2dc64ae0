.PHONY: bench-outcomes

# Races wait for their turn as parallel tests, so there must be room for them all.
bench-outcomes: cluster-image ## Run busyhold beside KEDA's triggers on a real cluster, and draw the chart; needs root
	$(STATIC) go -C test test -c -vet=off -tags bench -o ../bin/outcomes.test ./bench/outcomes
	CLUSTER_NAME=bench HPA_SYNC_PERIOD=2s test/cluster/cluster.sh with $(CLUSTER_ARCHIVE) env CLUSTER_IMAGE=$(CLUSTER_IMAGE) \
		bin/outcomes.test -test.v -test.timeout 0 -test.parallel 1000 -test.run '$(RUN)' -results test/bench/results -seeds $(or $(SEEDS),3)
	go -C test run ./bench/outcomes
