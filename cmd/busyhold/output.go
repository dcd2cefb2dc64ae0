package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/busyhold/busyhold/internal/explain"
)

// wantsJSON reads the value of --output.
func wantsJSON(output string) (bool, error) {
	switch strings.ToLower(output) {
	case "text":
		return false, nil
	case "json":
		return true, nil
	}
	return false, fmt.Errorf("--output: %q is not text or json", output)
}

// printable keeps an error, which may quote a server or a file's name, from steering the terminal.
func printable(err error) error {
	if err == nil {
		return nil
	}
	lines := strings.Split(err.Error(), "\n")
	for i, line := range lines {
		lines[i] = explain.Printable(line)
	}
	return errors.New(strings.Join(lines, "\n"))
}
