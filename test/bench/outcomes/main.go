// Outcomes turns the results of `make bench-outcomes` into a chart, and prints
// the tables for docs/benchmarks.md. The benchmark itself is this package's
// tests with the tag bench.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
)

var resultsDir = flag.String("results", "bench/results", "the folder of the results")

func main() {
	chart := flag.String("chart", "../docs/outcomes.svg", "where to write the chart")
	flag.Parse()
	if err := report(*resultsDir, *chart); err != nil {
		fmt.Fprintln(os.Stderr, "outcomes:", err)
		os.Exit(1)
	}
}

func report(dir, chart string) error {

	wakes, err := readRecords[wake](filepath.Join(dir, wakesFile))
	if err != nil {
		return err
	}
	fmt.Print(wakeTable(wakes))
	return nil
}
