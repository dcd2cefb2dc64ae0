// Package sim holds only tests. They run the real policy in a model of all
// that surrounds it: KEDA, the HPA, a Deployment, workers, and a broker that
// reports late.
//
// Time passes in whole seconds, and a scenario always plays out the same way.
// promises_test.go says what is checked every second, and which race is allowed.
// To try more workloads, or others:
//
//	go test ./internal/sim -rapid.checks=100000 -rapid.seed=7
package sim
